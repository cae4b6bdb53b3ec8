/* POST /gameserverallocation, for matchmakers that were written for Agones. */
#pragma once

#include "api/order.h"

#define AGONES_FLEET_LABEL "agones.dev/fleet"

typedef enum {
    AGONES_ACCEPTED,
    AGONES_MALFORMED, /* not the message at all */
    AGONES_INVALID,   /* against a rule or a limit */
} agones_verdict_t;

/* Fills order->wanted, all but its key. `stamp` becomes the annotation agones.dev/last-allocated. */
agones_verdict_t agones_read_order(order_t *order, json_t *body, const char *stamp, problem_t *problem);
