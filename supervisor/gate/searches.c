/* /v1/searches: entering a queue, asking after a search and cancelling it. */
#include "base/clock.h"
#include "base/text.h"
#include "gate/census.h"
#include "gate/fields.h"
#include "gate/ids.h"
#include "gate/lobbies.h"
#include "gate/matchmaker.h"
#include "gate/search_cancel.h"
#include "gate/search_records.h"
#include "gate/seating.h"
#include "http/json.h"

enum {
    MAX_KEY_BYTES = 128,
    MAX_VALUE = 1000000000,
    MAX_TRIES = 8,
    POLL_MS = 1000,
};

#define LONGEST_WAIT_MS (INT64_C(24) * 3600 * 1000)

typedef struct {
    json_t *search; /* while it is being entered */
    int64_t value;
    int tries;
} searching_t;

/* How a player's search has ended, as a new reference, or NULL while it goes on. A search that has lapsed needs no
 * commit to end it: no pass takes it, and the player's next search clears it away. */
static json_t *ending_of(const gate_t *gate, const json_t *searcher)
{
    if (text_in_is(searcher, "state", SEARCH_ENDED))
        return json_copy(json_object_get(searcher, "outcome"));
    if (text_in_is(searcher, "state", SEARCH_MATCHED))
        return NULL;
    if (integer_in(searcher, "until") <= clock_unix_ms())
        return json_pack("{ss}", "status", "expired");
    const queue_t *queue = gate_config_find_queue(gate->config, text_in(searcher, "queue"));
    if (!queue)
        return json_pack("{ssssss}", "status", "refused", "reason", "unknown_queue", "message",
                         "The queue has been closed.");
    return seating_check_version(gate, queue->fleet, text_in(searcher, "version"));
}

static bool goes_on(const gate_t *gate, const json_t *searcher)
{
    if (!searcher)
        return false;
    json_t *ending = ending_of(gate, searcher);
    bool has_ended = ending != NULL;
    json_decref(ending);
    return !has_ended;
}

static json_t *view_of(const gate_t *gate, const json_t *searcher)
{
    json_t *view = ending_of(gate, searcher);
    int64_t waited_ms = clock_unix_ms() - integer_in(searcher, "since");
    if (!view)
        view = JSON_OBJECT_OF(
            {"status", json_string("queued")}, {"matched", json_boolean(text_in_is(searcher, "state", SEARCH_MATCHED))},
            {"waited_ms", json_integer(waited_ms > 0 ? waited_ms : 0)}, {"retry_after_ms", json_integer(POLL_MS)});
    return JSON_EXTEND(view, {"id", json_string(text_in(searcher, "id"))},
                       {"queue", json_string(text_in(searcher, "queue"))});
}

/* ---- entering */

static const char *player_at(const json_t *search, size_t index)
{
    return text_in(json_array_get(json_object_get(search, "players"), index), "player");
}

/* A `body` of NULL is for a store that is down. */
static void finish_entering(call_t *call, int status, json_t *body)
{
    json_decref(((searching_t *)call->work)->search);
    if (body)
        call_reply(call, status, body);
    else
        call_fail_store(call);
}

static store_read_t on_party_read;

static void read_party(call_t *call)
{
    const json_t *search = ((searching_t *)call->work)->search;
    store_key_t keys[GATE_MAX_PARTY];
    size_t count = json_array_size(json_object_get(search, "players"));
    for (size_t i = 0; i < count; i++)
        keys[i] = (store_key_t){SEARCHER_SHELF, player_at(search, i)};
    store_get(call->gate->store, keys, count, on_party_read, call);
}

static void on_entered(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    call_t *call = context;
    searching_t *searching = call->work;
    if (result == STORE_CONFLICT && ++searching->tries < MAX_TRIES) {
        read_party(call);
        return;
    }
    if (result == STORE_DONE) {
        /* A suspension that came during the call has found no search to cancel. */
        search_cancel_suspended(call->gate, json_object_get(searching->search, "players"));
        matchmaker_wake(call->gate, text_in(searching->search, "queue"));
    }
    finish_entering(call, 200, result == STORE_DONE ? view_of(call->gate, searching->search) : NULL);
}

/* True if what the party's records hold has settled the call. */
static bool answer_from_records(call_t *call, const store_record_t *records, size_t count)
{
    const json_t *search = ((searching_t *)call->work)->search;
    const char *key = text_in(search, "key");
    for (size_t i = 0; i < count; i++) {
        const json_t *own = records[i].value;
        if (!*key || !text_equal(player_at(search, i), call->player) || !text_in_is(own, "key", key))
            continue;
        if (text_in_is(own, "queue", text_in(search, "queue")))
            finish_entering(call, 200, view_of(call->gate, own));
        else
            finish_entering(call, 409, json_error_object("key_reused", "That key was used for another queue."));
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        if (!goes_on(call->gate, records[i].value))
            continue;
        json_t *error = JSON_EXTEND(json_error_object("already_searching", "A player can have one search at a time."),
                                    {"player", json_string(player_at(search, i))});
        if (text_equal(player_at(search, i), call->player))
            error = JSON_EXTEND(error, {"search", json_string(text_in(records[i].value, "id"))});
        finish_entering(call, 409, error);
        return true;
    }
    return false;
}

static bool is_first_of_its_search(const store_record_t *records, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (text_in_is(records[i].value, "id", text_in(records[index].value, "id")))
            return false;
    return true;
}

static void on_party_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    call_t *call = context;
    json_t *search = ((searching_t *)call->work)->search;
    if (result != STORE_DONE) {
        finish_entering(call, 503, NULL);
        return;
    }
    if (answer_from_records(call, records, count))
        return;
    if (!census_admit(call, search_shelf(text_in(search, "queue")).name, call->gate->config->limits.searches)) {
        finish_entering(call, 429, json_error_object("queue_full", "The queue has as many searches as it takes."));
        return;
    }
    batch_t batch = {0};
    search_shelve(&batch, search);
    for (size_t i = 0; i < count; i++) {
        if (text_in_is(records[i].value, "state", SEARCH_QUEUED) && is_first_of_its_search(records, i))
            search_unshelve(&batch, records[i].value, STORE_ANY_VERSION);
        search_tell_player(&batch, search, i, records[i].version, SEARCH_QUEUED, NULL);
        if (!text_equal(player_at(search, i), call->player))
            batch_hint(&batch, player_at(search, i),
                       json_pack("{ssss}", "type", "search", "id", text_in(search, "id")));
    }
    batch_commit(&batch, call->gate, on_entered, call);
}

/* Whether some region suits every player. The first one's measurements name all that could. */
static bool has_region(const queue_t *queue, const json_t *players)
{
    const char *region;
    json_t *ms;
    json_object_foreach (json_object_get(json_array_get(players, 0), "latency"), region, ms) {
        bool suits = true;
        for (size_t i = 0; suits && i < json_array_size(players); i++) {
            const json_t *own = json_object_get(json_object_get(json_array_get(players, i), "latency"), region);
            suits = json_is_number(own) && json_number_value(own) <= queue->max_latency_ms;
        }
        if (suits)
            return true;
    }
    return false;
}

/* NULL once it has replied. */
static const queue_t *find_queue(call_t *call)
{
    const queue_t *queue = gate_config_find_queue(call->gate->config, text_in(call->body, "queue"));
    if (!queue)
        call_fail(call, 404, "unknown_queue", "There is no queue called \"%s\".", text_in(call->body, "queue"));
    return queue;
}

static json_t *refusal_for(const call_t *call, const queue_t *queue, const json_t *players)
{
    json_t *refusal = seating_check_version(call->gate, queue->fleet, text_in(call->body, "version"));
    if (!refusal && json_array_size(players) > queue->size)
        refusal = json_pack("{ssssss}", "status", "refused", "reason", "party_too_large", "message",
                            "The party is larger than a match of this queue.");
    if (!refusal && queue->max_latency_ms && !has_region(queue, players))
        refusal = json_pack("{ssssss}", "status", "refused", "reason", "too_far", "message",
                            "No region that every player has measured is within the queue's latency limit.");
    return refusal;
}

static void on_party(call_t *call, json_t *players, const char *lobby)
{
    searching_t *searching = call->work;
    const queue_t *queue = find_queue(call);
    if (!queue)
        return;
    json_t *refusal = refusal_for(call, queue, players);
    if (refusal) {
        call_reply(call, 200, refusal);
        return;
    }
    char id[ID_SIZE];
    id_new(id);
    int64_t now = clock_unix_ms(), wait_ms = queue->expire_after_ms;
    searching->search = JSON_EXTEND(
        FIELDS_PICK(call->body, "queue", "version", "key"), {"id", json_string(id)},
        {"owner", json_string(call->player)}, {"lobby", json_string(lobby ? lobby : "")},
        {"value", json_integer(searching->value)}, {"players", json_incref(players)}, {"since", json_integer(now)},
        {"until", json_integer(now + (wait_ms && wait_ms < LONGEST_WAIT_MS ? wait_ms : LONGEST_WAIT_MS))});
    if (searching->search)
        census_refresh(call, search_shelf(queue->name).name, read_party);
    else
        finish_entering(call, 503, NULL);
}

static int read_wish(call_t *call, problem_t *problem)
{
    const char *name, *text;
    if (json_read_text(call->body, "queue", FIELD_REQUIRED, GATE_NAME_SIZE - 1, &name, problem) < 0 ||
        json_read_text(call->body, "version", FIELD_OPTIONAL, GATE_VERSION_SIZE - 1, &text, problem) < 0 ||
        json_read_text(call->body, "key", FIELD_OPTIONAL, MAX_KEY_BYTES, &text, problem) < 0)
        return -1;
    const json_t *attributes = json_object_get(call->body, "attributes");
    if (attributes && !json_is_null(attributes) && !json_is_object(attributes))
        return problem_set(problem, "\"attributes\" must be an object of whole numbers");
    const queue_t *queue = gate_config_find_queue(call->gate->config, name);
    if (!queue || !queue->rule.attribute[0])
        return 0;
    if (!json_object_get(attributes, queue->rule.attribute))
        return problem_set(problem, "this queue needs \"%s\" in \"attributes\"", queue->rule.attribute);
    return json_read_integer(attributes, queue->rule.attribute, FIELD_REQUIRED, -MAX_VALUE, MAX_VALUE,
                             &((searching_t *)call->work)->value, problem);
}

static void enter(call_t *call)
{
    problem_t problem;
    if (read_wish(call, &problem) < 0)
        call_fail(call, 400, "invalid_request", "%s", problem.text);
    else
        lobbies_find_party(call, on_party);
}

/* ---- asking and cancelling */

static void refuse_search(call_t *call)
{
    call_fail(call, 404, "unknown_search", "You have no such search.");
}

/* NULL for the caller's latest. */
static const char *wanted_id(const call_t *call)
{
    return text_equal(call->id, "current") ? NULL : call->id;
}

static void on_shown(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    call_t *call = context;
    if (result != STORE_DONE)
        call_fail_store(call);
    else if (!records[0].value || (wanted_id(call) && !text_in_is(records[0].value, "id", call->id)))
        refuse_search(call);
    else
        call_reply(call, 200, view_of(call->gate, records[0].value));
}

static void show(call_t *call)
{
    store_get(call->gate->store, &(store_key_t){SEARCHER_SHELF, call->player}, 1, on_shown, call);
}

static void on_cancelled(void *context, cancel_result_t result)
{
    call_t *call = context;
    if (result == CANCEL_DONE)
        call_reply(call, 204, NULL);
    else if (result == CANCEL_UNKNOWN)
        refuse_search(call);
    else if (result == CANCEL_MATCHED)
        call_fail(call, 409, "already_matched", "The search has been matched.");
    else
        call_fail_store(call);
}

static void cancel(call_t *call)
{
    search_cancel(call->gate, call->player, wanted_id(call), on_cancelled, call);
}

static void post_search(http_request_t *request, void *gate)
{
    static const char *const fields[] = {"queue",   "version", "key",        "character",
                                         "latency", "lobby",   "attributes", NULL};
    with_player(gate, request, fields, sizeof(searching_t), enter);
}

static void get_search(http_request_t *request, void *gate)
{
    with_player(gate, request, NULL, 0, show);
}

static void delete_search(http_request_t *request, void *gate)
{
    with_player(gate, request, NULL, 0, cancel);
}

static const http_route_t routes[] = {
    {"POST", "/v1/searches", post_search, HTTP_SCOPE_OPEN},
    {"GET", "/v1/searches/:id", get_search, HTTP_SCOPE_OPEN},
    {"DELETE", "/v1/searches/:id", delete_search, HTTP_SCOPE_OPEN},
};

const gate_part_t searches_part = {.routes = routes, .route_count = COUNT_OF(routes)};
