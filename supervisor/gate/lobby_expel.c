/* Takes a player out of their lobby, without a request of theirs. */
#include <stdlib.h>

#include "gate/fields.h"
#include "gate/lobbies.h"
#include "gate/lobby_records.h"

enum {
    MAX_TRIES = 2 * GATE_MAX_PARTY /* each conflict is somebody else's success */
};

typedef struct {
    call_t *call;
    call_step_t *next;
    int tries;
} expulsion_t;

static store_read_t on_read;

static void read_membership(expulsion_t *expulsion)
{
    const call_t *call = expulsion->call;
    store_get(call->gate->store, &(store_key_t){LOBBY_MEMBER_SHELF, call->player}, 1, on_read, expulsion);
}

static void on_committed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    expulsion_t *expulsion = context;
    if (result == STORE_CONFLICT && ++expulsion->tries < MAX_TRIES) {
        read_membership(expulsion);
        return;
    }
    if (result == STORE_DONE)
        expulsion->next(expulsion->call);
    else
        call_fail_store(expulsion->call);
    free(expulsion);
}

/* The second record, once the first has named it, is the lobby. */
static void on_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    expulsion_t *expulsion = context;
    const call_t *call = expulsion->call;
    if (result != STORE_DONE || !records[0].value) {
        on_committed(expulsion, result, 0);
        return;
    }
    store_key_t keys[] = {{LOBBY_MEMBER_SHELF, call->player}, {LOBBY_SHELF, text_in(records[0].value, "lobby")}};
    if (count == 1 || !text_in_is(records[0].value, "lobby", records[1].id)) {
        store_get(call->gate->store, keys, 2, on_read, expulsion);
        return;
    }
    batch_t batch = {0};
    batch_remove(&batch, keys[0], records[0].version);
    json_t *lobby = lobby_from_record(call->gate, &records[1]);
    if (lobby) {
        lobby_leave(lobby, call->player);
        lobby_save(call->gate, &batch, &records[1], lobby);
    }
    json_decref(lobby);
    batch_commit(&batch, call->gate, on_committed, expulsion);
}

void lobbies_expel(call_t *call, call_step_t *next)
{
    expulsion_t *expulsion = malloc(sizeof *expulsion);
    if (!expulsion) {
        lobby_refuse(call, LOBBY_NO_MEMORY);
        return;
    }
    *expulsion = (expulsion_t){.call = call, .next = next};
    read_membership(expulsion);
}
