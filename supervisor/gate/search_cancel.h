/* Takes a player's search out of its queue, for the whole party. */
#pragma once

#include <jansson.h>

#include "gate/gate.h"

typedef enum {
    CANCEL_DONE, /* or it had ended without seats */
    CANCEL_UNKNOWN,
    CANCEL_MATCHED,
    CANCEL_FAILED, /* for want of the store, or of memory */
} cancel_result_t;

typedef void cancel_done_t(void *context, cancel_result_t result);

/* `id` is borrowed until `done` runs, or NULL for the player's latest search. `done` may be NULL, and may run before
 * this returns. */
void search_cancel(gate_t *gate, const char *player, const char *id, cancel_done_t *done, void *context);

/* Cancels the searches of those of `players`, as a seating request has them, who are suspended. */
void search_cancel_suspended(gate_t *gate, const json_t *players);
