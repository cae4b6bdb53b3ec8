/* The two forms of `paddock status`. Each returns an exit status. */
#pragma once

#include "base/duration.h"
#include "cli/snapshot.h"
#include "view/describe.h"

/* CPU and memory cost a read of /proc or a cgroup for each server, so a long list has them only if `wants_usage`. */
int status_print_text(const snapshot_t *snapshot, bool wants_usage, int64_t now_unix_ms, FILE *stream);

/* It has no list of servers if the snapshot was taken without them. */
int status_print_json(const snapshot_t *snapshot);

/* Why a fleet is failing or stalled, with the last output of the server that failed. */
void status_print_problem(const paddock_board_host_t *host, const paddock_board_fleet_t *fleet, int64_t now_unix_ms,
                          FILE *stream);

typedef struct {
    char text[1024];
} last_output_t;

/* The end of the failed server's log; "" if there is none, or this user may not read it. */
last_output_t status_last_output(const paddock_board_host_t *host, const paddock_board_fleet_t *fleet);

/* One word: running, draining or stopping. */
const char *status_host_state(const paddock_board_host_t *host);

/* In whole seconds, and never below zero: the wall clock may have stepped. */
quantity_text_t status_span(int64_t from_ms, int64_t to_ms);

/* TAKEN+HELD/ALL, as in 3+2/8 or 3/8; "" if there are none. */
quantity_text_t status_seats(snapshot_seats_t seats);
