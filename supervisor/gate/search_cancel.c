#include "gate/search_cancel.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/accounts.h"
#include "gate/fields.h"
#include "gate/search_records.h"

enum {
    MAX_TRIES = 8
};

typedef struct {
    gate_t *gate;
    char player[PLAYER_ID_SIZE];
    const char *id;
    cancel_done_t *done;
    void *context;
    int tries;
} cancelling_t;

static void finish(cancelling_t *cancelling, cancel_result_t result)
{
    if (cancelling->done)
        cancelling->done(cancelling->context, result);
    free(cancelling);
}

static store_read_t on_read;

static void read_own(cancelling_t *cancelling)
{
    store_get(cancelling->gate->store, &(store_key_t){SEARCHER_SHELF, cancelling->player}, 1, on_read, cancelling);
}

static void on_committed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    cancelling_t *cancelling = context;
    if (result == STORE_CONFLICT && ++cancelling->tries < MAX_TRIES)
        read_own(cancelling);
    else
        finish(cancelling, result == STORE_DONE ? CANCEL_DONE : CANCEL_FAILED);
}

static void commit(cancelling_t *cancelling, const store_record_t *own, const store_record_t *search)
{
    batch_t batch = {0};
    json_t *outcome = json_pack("{ss}", "status", "cancelled");
    batch.has_failed = !outcome;
    search_unshelve(&batch, own->value, search->version);
    if (search->value)
        search_tell_players(&batch, search->value, SEARCH_ENDED, outcome);
    else /* another member's new search cleared it away while it had lapsed */
        batch_remove(&batch, (store_key_t){SEARCHER_SHELF, cancelling->player}, own->version);
    json_decref(outcome);
    batch_commit(&batch, cancelling->gate, on_committed, cancelling);
}

/* The second record, once the first has told which queue it is in, is the search. */
static void on_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    cancelling_t *cancelling = context;
    if (result != STORE_DONE) {
        finish(cancelling, CANCEL_FAILED);
        return;
    }
    const json_t *own = records[0].value;
    if (!own || (cancelling->id && !text_in_is(own, "id", cancelling->id))) {
        finish(cancelling, CANCEL_UNKNOWN);
    } else if (text_in_is(own, "state", SEARCH_MATCHED) ||
               text_in_is(json_object_get(own, "outcome"), "status", "placed")) {
        finish(cancelling, CANCEL_MATCHED);
    } else if (!text_in_is(own, "state", SEARCH_QUEUED) || integer_in(own, "until") <= clock_unix_ms()) {
        finish(cancelling, CANCEL_DONE);
    } else if (count == 1 || !text_in_is(own, "id", records[1].id)) {
        search_shelf_t shelf = search_shelf(text_in(own, "queue"));
        store_key_t keys[] = {{SEARCHER_SHELF, cancelling->player}, {shelf.name, text_in(own, "id")}};
        store_get(cancelling->gate->store, keys, COUNT_OF(keys), on_read, cancelling);
    } else {
        commit(cancelling, &records[0], &records[1]);
    }
}

void search_cancel(gate_t *gate, const char *player, const char *id, cancel_done_t *done, void *context)
{
    cancelling_t *cancelling = malloc(sizeof *cancelling);
    if (!cancelling) {
        if (done)
            done(context, CANCEL_FAILED);
        return;
    }
    *cancelling = (cancelling_t){.gate = gate, .id = id, .done = done, .context = context};
    text_copy(cancelling->player, sizeof cancelling->player, player);
    read_own(cancelling);
}

static void on_accounts(void *gate, store_result_t result, const store_record_t *records, size_t count)
{
    for (size_t i = 0; result == STORE_DONE && i < count; i++)
        if (account_is_suspended(records[i].value, clock_unix_ms()))
            search_cancel(gate, records[i].id, NULL, NULL, NULL);
}

void search_cancel_suspended(gate_t *gate, const json_t *players)
{
    store_key_t keys[GATE_MAX_MATCH];
    size_t count = 0;
    for (; count < json_array_size(players) && count < COUNT_OF(keys); count++)
        keys[count] = (store_key_t){ACCOUNT_SHELF, text_in(json_array_get(players, count), "player")};
    if (count)
        store_get(gate->store, keys, count, on_accounts, gate);
}
