/* Takes a player out of their lobby, without a request of theirs. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/accounts.h"
#include "gate/fields.h"
#include "gate/lobbies.h"
#include "gate/lobby_records.h"

enum {
    MAX_TRIES = 2 * GATE_MAX_PARTY /* each conflict is somebody else's success */
};

typedef struct {
    gate_t *gate;
    char player[PLAYER_ID_SIZE];
    call_t *call; /* NULL if nobody waits */
    call_step_t *next;
    int tries;
} expulsion_t;

static store_read_t on_read;

static void read_membership(expulsion_t *expulsion)
{
    store_get(expulsion->gate->store, &(store_key_t){LOBBY_MEMBER_SHELF, expulsion->player}, 1, on_read, expulsion);
}

static void on_committed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    expulsion_t *expulsion = context;
    if (result == STORE_CONFLICT && ++expulsion->tries < MAX_TRIES) {
        read_membership(expulsion);
        return;
    }
    if (expulsion->call && result == STORE_DONE)
        expulsion->next(expulsion->call);
    else if (expulsion->call)
        call_fail_store(expulsion->call);
    free(expulsion);
}

/* The second record, once the first has named it, is the lobby. */
static void on_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    expulsion_t *expulsion = context;
    if (result != STORE_DONE || !records[0].value) {
        on_committed(expulsion, result, 0);
        return;
    }
    store_key_t keys[] = {{LOBBY_MEMBER_SHELF, expulsion->player}, {LOBBY_SHELF, text_in(records[0].value, "lobby")}};
    if (count == 1 || !text_in_is(records[0].value, "lobby", records[1].id)) {
        store_get(expulsion->gate->store, keys, 2, on_read, expulsion);
        return;
    }
    batch_t batch = {0};
    batch_remove(&batch, keys[0], records[0].version);
    json_t *lobby = lobby_from_record(expulsion->gate, &records[1]);
    if (lobby) {
        lobby_leave(lobby, expulsion->player);
        lobby_save(expulsion->gate, &batch, &records[1], lobby);
    }
    json_decref(lobby);
    batch_commit(&batch, expulsion->gate, on_committed, expulsion);
}

static expulsion_t *expulsion_new(gate_t *gate, const char *player)
{
    expulsion_t *expulsion = calloc(1, sizeof *expulsion);
    if (expulsion) {
        expulsion->gate = gate;
        text_copy(expulsion->player, sizeof expulsion->player, player);
    }
    return expulsion;
}

void lobbies_expel(call_t *call, call_step_t *next)
{
    expulsion_t *expulsion = expulsion_new(call->gate, call->player);
    if (!expulsion) {
        lobby_refuse(call, LOBBY_NO_MEMORY);
        return;
    }
    expulsion->call = call;
    expulsion->next = next;
    read_membership(expulsion);
}

static void on_account(void *gate, store_result_t result, const store_record_t *records, size_t count)
{
    if (result != STORE_DONE || !count || !account_is_suspended(records[0].value, clock_unix_ms()))
        return;
    expulsion_t *expulsion = expulsion_new(gate, records[0].id);
    if (expulsion)
        read_membership(expulsion);
}

void lobbies_expel_if_suspended(gate_t *gate, const char *player)
{
    store_get(gate->store, &(store_key_t){ACCOUNT_SHELF, player}, 1, on_account, gate);
}
