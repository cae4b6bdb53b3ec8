/* The two forms of `paddock status`. Each returns an exit status. */
#pragma once

#include "cli/snapshot.h"

int status_print_text(const snapshot_t *snapshot, int64_t now_unix_ms, FILE *stream);

/* It has no list of servers if the snapshot was taken without them. */
int status_print_json(const snapshot_t *snapshot);

/* Why a fleet is failing or stalled, with the last output of the server that failed. */
void status_print_problem(const paddock_board_fleet_t *fleet, int64_t now_unix_ms, FILE *stream);

/* One word: running, rolling, stalled, failing, draining, stopped or removed. */
const char *status_fleet_state(const paddock_board_fleet_t *fleet);
