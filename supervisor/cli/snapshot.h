/* A copy of the board's tables, joined and sorted. Each row is consistent; rows may be a moment apart. */
#pragma once

#include <stdbool.h>

#include "sdk/paddock.h"

typedef struct {
    paddock_board_server_t row;
    const paddock_board_revision_t *revision;
    const paddock_board_slot_t *slots; /* the occupied ones */
    size_t slot_count;
} snapshot_server_t;

typedef struct {
    paddock_board_host_t host;
    paddock_board_fleet_t *fleets; /* by name */
    snapshot_server_t *servers;    /* by fleet and index */
    size_t fleet_count, server_count;
    paddock_board_revision_t *revisions;
    paddock_board_slot_t *slots;
    paddock_board_upstream_t *upstreams;
    size_t upstream_count;
} snapshot_t;

/* Keeps one fleet, or all for NULL. Returns an exit status; on success, call snapshot_free. */
int snapshot_take(const paddock_board_t *board, const char *fleet, bool with_servers, snapshot_t *snapshot);
void snapshot_free(snapshot_t *snapshot);

/* `name` is an id or FLEET/INDEX. NULL if there is none. */
const snapshot_server_t *snapshot_find_server(const snapshot_t *snapshot, const char *name);

/* Whether `name`, an id or FLEET/INDEX, means this server. */
bool snapshot_names_server(const char *name, const char *id, const char *fleet, uint32_t index);

/* In live matches. The away count as taken. */
typedef struct {
    uint32_t all, taken, held;
} snapshot_seats_t;

snapshot_seats_t snapshot_fleet_seats(const paddock_board_fleet_t *fleet);
snapshot_seats_t snapshot_server_seats(const snapshot_server_t *server);

/* NULL if the server has no `players` counter. */
const paddock_counter_value_t *snapshot_players(const snapshot_server_t *server);
