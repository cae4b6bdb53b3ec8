#include "gate/search_records.h"

#include <stdio.h>

#include "base/clock.h"
#include "gate/fields.h"
#include "gate/lobbies.h"
#include "gate/search_cancel.h"
#include "gate/seating.h"
#include "http/json.h"

enum {
    KEPT_MS = 10 * 60 * 1000, /* how long the end of a search can be read */
    MATCH_PATIENCE_MS = 30 * 1000,
    REST_MS = 1000, /* after a refusal, so that a search is not matched and refused without pause */
    BACKFILL_REST_MS = 2000,
};

search_shelf_t search_shelf(const char *queue)
{
    search_shelf_t shelf;
    snprintf(shelf.name, sizeof shelf.name, "searches-%s", queue);
    return shelf;
}

void search_tell_player(batch_t *batch, const json_t *search, size_t index, uint64_t expected, const char *state,
                        json_t *outcome)
{
    const char *player = text_in(json_array_get(json_object_get(search, "players"), index), "player");
    json_t *record = JSON_EXTEND(
        FIELDS_PICK(search, "id", "queue", "version", "since", "until"),
        {"key", json_string(text_in_is(search, "owner", player) ? text_in(search, "key") : "")},
        {"state", json_string(state)}, {"outcome", outcome ? seating_outcome_for(outcome, player) : json_null()});
    int64_t lasts_ms = outcome                             ? 0
                       : strcmp(state, SEARCH_QUEUED) == 0 ? integer_in(search, "until") - clock_unix_ms()
                                                           : ERRAND_LIFETIME_MS;
    batch_put(batch, (store_key_t){SEARCHER_SHELF, player}, expected, record, lasts_ms + KEPT_MS);
    if (outcome) {
        const char *type = text_in_is(outcome, "status", "placed") ? "matched" : "search";
        batch_hint(batch, player, json_pack("{ssss}", "type", type, "id", text_in(search, "id")));
    }
}

void search_tell_players(batch_t *batch, const json_t *search, const char *state, json_t *outcome)
{
    for (size_t i = 0; i < json_array_size(json_object_get(search, "players")); i++)
        search_tell_player(batch, search, i, STORE_ANY_VERSION, state, outcome);
}

void search_shelve(batch_t *batch, json_t *search)
{
    search_shelf_t shelf = search_shelf(text_in(search, "queue"));
    batch_put(batch, (store_key_t){shelf.name, text_in(search, "id")}, 0, json_incref(search),
              integer_in(search, "until") - clock_unix_ms());
}

void search_unshelve(batch_t *batch, const json_t *search, uint64_t expected)
{
    search_shelf_t shelf = search_shelf(text_in(search, "queue"));
    batch_remove(batch, (store_key_t){shelf.name, text_in(search, "id")}, expected);
}

/* It keeps its age, and so its place. */
static void put_back(batch_t *batch, const json_t *search, const json_t *request, const json_t *outcome)
{
    bool was_backfill = text_in_is(request, "mode", "open");
    int64_t rest_ms = was_backfill ? BACKFILL_REST_MS : *text_in(outcome, "player") ? 0 : REST_MS;
    json_t *again = JSON_EXTEND(json_deep_copy(search), {was_backfill ? "no_backfill_until" : "rests_until",
                                                         json_integer(clock_unix_ms() + rest_ms)});
    search_shelve(batch, again);
    search_tell_players(batch, search, SEARCH_QUEUED, NULL);
    json_decref(again);
}

static bool settle_match(gate_t *gate, json_t *errand, const store_record_t *subject, json_t *outcome, batch_t *batch)
{
    (void)gate, (void)subject;
    bool is_hopeless = text_in_is(outcome, "reason", "party_too_large");
    size_t index;
    json_t *search;
    json_array_foreach (json_object_get(errand, "subject"), index, search) {
        bool is_to_blame = find_player(json_object_get(search, "players"), text_in(outcome, "player"));
        if (text_in_is(outcome, "status", "placed") || is_hopeless || is_to_blame)
            search_tell_players(batch, search, SEARCH_ENDED, outcome);
        else
            put_back(batch, search, json_object_get(errand, "request"), outcome);
    }
    return true;
}

static void share_match(gate_t *gate, json_t *errand, json_t *outcome)
{
    size_t index;
    json_t *search;
    json_array_foreach (json_object_get(errand, "subject"), index, search)
        if (*text_in(search, "lobby"))
            lobbies_share_outcome(gate, text_in(search, "lobby"), outcome);
}

/* A suspension could not cancel these searches while they were matched. */
static void weed_out(gate_t *gate, json_t *errand)
{
    search_cancel_suspended(gate, json_object_get(json_object_get(errand, "request"), "players"));
}

const errand_kind_t match_errand = {.name = "match",
                                    .patience_ms = MATCH_PATIENCE_MS,
                                    .settle = settle_match,
                                    .placed = share_match,
                                    .failed = weed_out};
