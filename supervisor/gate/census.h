/* Keeps a shelf to a number of records. Counting one is not cheap, so a gate does that at most once a second and adds
 * what it has let in since. Several gates can together pass the limit by what they let in during that second. */
#pragma once

#include "gate/call.h"

/* Runs `next` once the shelf's count is recent, or could not be had. */
void census_refresh(call_t *call, const char *shelf, call_step_t *next);

/* The same for a shelf that never loses a record, and may be huge. SQLite would read all of it for each count, and has
 * no other gate to add to it, so there it is counted once, and again when it seems to have reached `limit`. */
void census_refresh_lasting(call_t *call, const char *shelf, uint32_t limit, call_step_t *next);

/* Counts one more record. False, with a Retry-After for the caller's refusal, if there is no room for it. */
bool census_admit(call_t *call, const char *shelf, uint32_t limit);

extern const gate_part_t census_part;
