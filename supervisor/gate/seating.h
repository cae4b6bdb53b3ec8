/* Seats players on some host, for quick play, the matchmaker and lobbies alike. It sees to it that nobody has two
 * seats.
 *
 * A request is JSON, so that whoever depends on it can store it, and any gate can carry it on:
 *
 *     attempt          an id of the caller's. Asking again with it, on any gate, gives the same seats or tries on
 *     fleet, version
 *     players          [{player, character?, latency?}], where latency is {REGION: milliseconds}
 *     mode             "any" (an open match, else a new one), "new" or "open"
 *     max_latency_ms   optional: a limit for every player, which rules out regions that one has not measured
 *     context          optional text, for the game of a new match
 *
 * The outcome has a `status`:
 *
 *     placed           with address, port, ports, server, allocation and seats: [{player, ticket}]
 *     starting         with retry_after_ms: ask again with the same attempt. Also when a host or the store is silent
 *     refused          with reason (a code) and message, and `player` if one of them is the cause. Nothing is held
 */
#pragma once

#include "gate/gate.h"

/* Runs once, from the event loop. `outcome` is borrowed. */
typedef void seating_done_t(void *context, json_t *outcome);

/* Keeps its own reference to `request`. */
void seating_place(gate_t *gate, json_t *request, seating_done_t *done, void *context);

/* For an attempt that nobody wants any more: gives back whatever it may have got. */
void seating_abandon(gate_t *gate, json_t *request);

/* What one player is told of an outcome: the same, with their own `ticket` in place of `seats`. A new reference. */
json_t *seating_outcome_for(json_t *outcome, const char *player);

/* NULL if a client of this version may play in this fleet; else a new outcome, `update_required` or `refused`. */
json_t *seating_check_version(const gate_t *gate, const char *fleet, const char *version);

/* Checks the `latency` of a request's body, which may be absent. */
int seating_check_latency(json_t *latency, problem_t *problem);

extern const gate_part_t seating_part;
