/* Turns the searches that wait in the store into matches. */
#pragma once

#include "gate/gate.h"
#include "gate/store.h"

/* A search has just been put in this queue. */
void matchmaker_wake(gate_t *gate, const char *queue);

/* One pass over what was read from a queue's shelf, [[search, version]]. Each match is a commit of its own, which fails
 * if one of its searches has changed since. Returns how many were tried. */
size_t matchmaker_form(gate_t *gate, const queue_t *queue, json_t *waiting);

extern const gate_part_t matchmaker_part, searches_part;
