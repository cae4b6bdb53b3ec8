/* The hosts that have dialled in: what they last reported, and requests to them. */
#pragma once

#include "gate/gate.h"

/* Of a fleet's version, on trusted hosts; `region` may be NULL for all. */
typedef struct {
    uint32_t hosts;
    uint32_t free_slots, starting, can_start;
    uint32_t open_seats;
} room_t;

room_t hosts_room(const gate_t *gate, const char *fleet, const char *version, const char *region);

/* The names of the regions that have a trusted host now: a new reference to an array. */
json_t *hosts_regions(const gate_t *gate);

extern const gate_part_t hosts_part;
