/* Lobbies, which are also the parties of quick play and of searches. */
#pragma once

#include "gate/call.h"

/* `players` is borrowed, in the form that a seating request takes. `lobby` is NULL for a player alone. */
typedef void party_found_t(call_t *call, json_t *players, const char *lobby);

/* The party that a call's body names in `lobby`, or the caller alone, with the body's `character` and `latency` checked
 * and applied to the caller. Only a lobby's owner may take it anywhere. Replies itself if there is no such party. */
void lobbies_find_party(call_t *call, party_found_t *found);

/* Lets each member read their own part of a placed outcome from the lobby, and hints at it. */
void lobbies_share_outcome(gate_t *gate, const char *lobby, json_t *outcome);

/* Takes call->player out of any lobby, as if they had left, and then runs `next`; or replies. */
void lobbies_expel(call_t *call, call_step_t *next);

/* For after entering one: a suspension that came during the call has found no lobby to take the player out of. */
void lobbies_expel_if_suspended(gate_t *gate, const char *player);

extern const gate_part_t lobbies_part;
