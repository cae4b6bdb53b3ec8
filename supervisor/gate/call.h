/* A request whose answer waits for the store or a host. Its work goes on if the caller hangs up, so that nothing is
 * left half done; the reply then goes nowhere. */
#pragma once

#include "gate/gate.h"

enum {
    PLAYER_ID_SIZE = 64
};

typedef struct {
    gate_t *gate;
    http_request_t *request; /* NULL once the caller has gone */
    json_t *body;            /* {} if there was none; it lasts as long as the call */
    char *id;                /* the route's :id, or NULL */
    char player[PLAYER_ID_SIZE];
    json_t *account; /* for a player's call: as stored, with `name` and `characters` */
    void *work;      /* zeroed memory of the size asked for */
    int64_t token_expires_unix_ms;
} call_t;

typedef void call_step_t(call_t *call);

/* Defers the request. NULL, having replied, if the body is refused or memory is short. `known_fields` is as for
 * http_body_object. */
call_t *call_begin(gate_t *gate, http_request_t *request, const char *const *known_fields, size_t work_size);

/* The same for a player's route: checks the token, the player's rate and suspension, and then runs `step`, or replies.
 */
void with_player(gate_t *gate, http_request_t *request, const char *const *known_fields, size_t work_size,
                 call_step_t *step);

/* Whether the call's player has this character. */
bool call_owns_character(const call_t *call, const char *character);

/* Each replies and frees the call. A `body` of NULL is for 204. */
void call_reply(call_t *call, int status, json_t *body);
__attribute__((format(printf, 4, 5))) void call_fail(call_t *call, int status, const char *code, const char *format,
                                                     ...);
void call_fail_store(call_t *call); /* 503 `store_unavailable`, with Retry-After */

/* The same answer, for a request that is not a call. */
void reply_store_down(http_request_t *request);

/* 403 `suspended`, with the reason in `account`. */
void call_fail_suspended(call_t *call, const json_t *account);

/* Frees a call whose request has been answered in another way. */
void call_end(call_t *call);
