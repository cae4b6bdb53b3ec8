/* The core's objects. Anyone may read them; only the core writes them, except for each one's attachment. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "core/deadlines.h"
#include "core/ports.h"
#include "core/records.h"
#include "core/request.h"
#include "core/seat_word.h"

enum {
    SERVER_ID_SIZE = 64
};

typedef enum {
    SERVER_STARTING,
    SERVER_READY,
    SERVER_ALLOCATED,
    SERVER_RESERVED,
    SERVER_DRAINING,
    SERVER_STOPPING,
    SERVER_EXITED, /* no process: it holds its index while its successor backs off */
    SERVER_STATE_COUNT,
} server_state_t;

/* As in the cell, where a slot's word is its generation << 8 | its state. */
typedef enum {
    SLOT_FREE,
    SLOT_CLAIMED,
    SLOT_ALLOCATED,
    SLOT_RELEASED,
    SLOT_ENDED,
    SLOT_SELF,
    SLOT_RESERVED,
    SLOT_CLOSED,
} slot_state_t;

/* Belongs to whoever carries out the effects. It starts as zeros. */
typedef struct {
    uint32_t record, row;
    void *data;
} attachment_t;

typedef struct core core_t;
typedef struct fleet fleet_t;
typedef struct server server_t;

typedef struct {
    uint64_t word;            /* as last seen */
    uint64_t hold_generation; /* of the last hold that we made in this allocation, or 0 */
    uint64_t player_hash;
    int64_t hold_ends_ms, window_ends_ms;
} seat_t;

typedef struct {
    uint32_t free, held, taken;
    uint32_t away; /* of the taken */
    uint32_t open; /* of the free, to backfill */
} seating_t;

typedef struct {
    allocation_record_t saved;
    server_t *server;
    const char *key, *context; /* "" when there is none */
    table_node_t by_id, by_key;
    attachment_t attachment;

    seating_t seating;
    list_t parties, in_open_matches;
    uint32_t party_count, next_seat;
    bool seats_were_read, has_join;
    int64_t seat_deadline_ms;
    uint64_t passed_over; /* the last request that could not use it */
    seat_t seats[];
} allocation_t;

typedef struct {
    party_record_t saved;
    allocation_t *allocation;
    const char *key;
    list_t in_allocation;
    table_node_t by_key;
    attachment_t attachment;
    member_record_t members[];
} party_t;

typedef struct {
    uint64_t generation;
    allocation_t *allocation;
    slot_state_t state; /* as last seen */
} slot_t;

/* Sums over servers, kept up to date so that no decision has to count. */
typedef struct {
    uint32_t in_state[SERVER_STATE_COUNT];
    uint32_t free_slots;  /* that an allocation can have now */
    uint32_t spare_slots; /* those of them on servers that are in use */
    uint32_t occupied_slots;
    uint32_t surplus; /* draining only because there were too many */
    seating_t seating;
} tally_t;

typedef struct {
    revision_record_t saved;
    fleet_t *fleet;
    const fleet_spec_t *spec; /* what runs */
    list_t in_fleet;
    list_t servers, open_matches;
    bool checks_tickets; /* one of its games has been seen to */
    tally_t tally;
    attachment_t attachment;
    list_t by_free_slots[]; /* [n]: the servers that offer n slots */
} revision_t;

struct server {
    /* What each sample touches comes first. */
    uint64_t beat;
    int64_t silent_ms;
    uint32_t request_sequence;
    server_state_t state;
    bool must_look_again; /* a slot could not be settled */
    bool has_exited;
    uint8_t orders_given;
    attachment_t attachment;

    server_record_t saved;
    char id[SERVER_ID_SIZE];
    fleet_t *fleet;
    revision_t *revision;
    list_t in_revision, in_offers;
    table_node_t by_id;
    deadline_t deadline;
    tally_t counted; /* its share of the tallies */
    uint32_t slots_in_state[SLOT_CLOSED + 1];
    int64_t busy_until_ms, reserve_until_ms, retry_at_ms;
    uint64_t passed_over, contested_in; /* numbers of requests */
    uint32_t swaps_lost;
    slot_t slots[];
};

/* One value of $PADDOCK_INDEX. */
typedef struct {
    server_t *server;
    uint32_t failures; /* in a row */
} place_t;

struct fleet {
    fleet_record_t saved;
    hold_record_t *holds;
    const fleet_spec_t *spec; /* how it is kept */
    revision_t *current, *serving;
    list_t revisions; /* the current one first, then the newest */
    list_t in_host, in_queue;
    bool is_unplanned;
    table_node_t by_name;
    deadline_t deadline;
    tally_t tally;

    place_t *places;
    uint32_t place_count;
    uint32_t no_free_place_below;

    uint32_t wanted;
    uint32_t demand; /* callers that wait for a slot */
    uint32_t lent;   /* places that outdated servers gave up, and that the current revision has yet to take */
    int64_t surplus_since_ms;
    int64_t look_again_ms;
    char obstacle[256]; /* why a server that is wanted cannot start */

    struct {
        char text[200];
        char server[SERVER_ID_SIZE];
        uint32_t count;
        bool of_new_revision;
        int64_t retry_at_ms, review_at_ms;
        int64_t lasted_ms; /* how long it had been ready, which its successors must beat */
    } failure;
    attachment_t attachment;
};

struct core {
    const struct effects *effects;
    void *context;
    int64_t now_ms;
    uint64_t next_serial, hash_seed;

    host_record_t saved;
    host_spec_t spec;
    bool stopping;

    list_t fleets;    /* in the configuration's order, after those that it no longer has */
    list_t unplanned; /* fleets in which something has changed */
    list_t hungry;    /* fleets that wait for room on the host */
    table_t fleets_by_name, servers_by_id, allocations_by_id, allocations_by_key, parties_by_key;
    uint64_t request_number;
    uint64_t offers; /* goes up whenever a slot or a seat has become available */
    deadlines_t deadlines;
    uint32_t processes, loading, lent;
    uint32_t launches; /* in this step */
    bool mixes_port_counts;
    port_pool_t ports;
};

/* Servers that count towards what is wanted. */
static inline uint32_t tally_active(const tally_t *tally)
{
    const uint32_t *in = tally->in_state;
    return in[SERVER_STARTING] + in[SERVER_READY] + in[SERVER_ALLOCATED] + in[SERVER_RESERVED] + in[SERVER_EXITED];
}

static inline uint32_t tally_leaving(const tally_t *tally)
{
    return tally->in_state[SERVER_DRAINING] + tally->in_state[SERVER_STOPPING];
}

static inline uint32_t tally_processes(const tally_t *tally)
{
    return tally_active(tally) - tally->in_state[SERVER_EXITED] + tally_leaving(tally);
}

static inline bool allocation_is_released(const allocation_t *allocation)
{
    return allocation->saved.release_deadline_ms != 0;
}
