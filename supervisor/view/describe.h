/* The board's rows as JSON, in the one form that the command line, the routes and the reports share. Each gives a new
 * reference, or NULL if memory ran out. */
#pragma once

#include <jansson.h>

#include "sdk/paddock.h"

json_t *describe_host(const paddock_board_host_t *host);
json_t *describe_fleet(const paddock_board_fleet_t *fleet);
json_t *describe_upstream(const paddock_board_upstream_t *upstream);

/* One word each. */
const char *describe_fleet_state(const paddock_board_fleet_t *fleet);
const char *describe_upstream_kind(const paddock_board_upstream_t *upstream);
