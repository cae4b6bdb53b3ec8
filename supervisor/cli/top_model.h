/* What `paddock top` knows: the board at the last refresh, with usage and totals. */
#pragma once

#include "cli/locate.h"
#include "cli/snapshot.h"
#include "cli/usage.h"

enum {
    TOP_EVENTS = 64,
    TOP_UNKNOWN = -1,
};

/* Of one server, or summed over many. Each is TOP_UNKNOWN where nothing reports it. */
typedef struct {
    int64_t cpu_permille; /* of one core, since the refresh before */
    int64_t memory_bytes;
    int64_t players, player_capacity;
    int64_t used_slots;
} top_load_t;

typedef struct {
    const snapshot_server_t *server;
    usage_t usage;
    top_load_t load;
} top_server_t;

typedef struct {
    reader_t reader;
    bool has_board, has_snapshot, running;
    char trouble[128]; /* why the board cannot be read, or "" */
    snapshot_t snapshot;
    int64_t taken_ms, taken_unix_ms;
    top_server_t *servers;   /* by id */
    top_load_t *fleet_loads; /* one for each fleet of the snapshot */
    top_load_t host_load;
    paddock_board_event_t events[TOP_EVENTS]; /* a ring */
    uint64_t event_count;
} top_model_t;

/* Start from zeros and `reader.dir`. What was last seen stays when the board has gone. Returns an exit status. */
int top_model_refresh(top_model_t *model);
void top_model_free(top_model_t *model);
