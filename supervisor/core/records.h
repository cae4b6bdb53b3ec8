/* What must outlive the supervisor. The ledger stores these bytes as they are, so a later release only appends fields,
 * and zero in a new field must mean what its absence meant. Times are CLOCK_MONOTONIC; a deadline of 0 is none. */
#pragma once

#include <stdint.h>

#include "core/spec.h"

enum {
    ALLOCATION_ID_SIZE = 40,
    CAUSE_SIZE = 64,
    PLAYER_SIZE = 128,
    CHARACTER_SIZE = 64,
};

typedef struct {
    uint8_t drained;
    uint8_t unused[7];
} host_record_t;

/* A persistent server that stays down until `start`. */
typedef struct {
    uint64_t server;
    uint32_t index;
    uint32_t unused;
} hold_record_t;

typedef struct {
    uint64_t serial;
    uint64_t current; /* the revision that the configuration asks for */
    uint64_t serving; /* the last one that proved itself, or 0 */
    char name[SPEC_NAME_SIZE];
    uint32_t last_revision_number;
    uint32_t hold_count;
    uint8_t stopped, drained, removed;
    uint8_t stalled; /* the current revision failed in a place that the serving one needs */
    uint32_t hinted_standby;
    int64_t hint_until_ms;
} fleet_record_t;

typedef struct {
    uint64_t serial, fleet;
    int64_t kept_until_ms; /* rollout.keep_old */
    uint32_t number;
    uint32_t unused;
} revision_record_t;

typedef enum {
    DRAIN_SURPLUS = 1,
    DRAIN_OUTDATED = 2,
    DRAIN_COMMAND = 4,
    DRAIN_CLOSED = 8, /* its fleet or the host takes nothing new */
    DRAIN_SPENT = 16,
    DRAIN_SHUTDOWN = 32, /* the game asked */
} drain_reason_t;

/* Whose drain set a server's deadline, which goes when that drain is taken back. */
typedef enum {
    DEADLINE_OF_SERVER,
    DEADLINE_OF_FLEET,
    DEADLINE_OF_HOST,
    DEADLINE_OF_HOST_STOP,
} deadline_owner_t;

typedef enum {
    STOP_STEP_NONE,
    STOP_STEP_ASKED,
    STOP_STEP_SIGNALLED,
    STOP_STEP_KILLED,
} stop_step_t;

typedef enum {
    EXIT_CAUSE_STOPPED,
    EXIT_CAUSE_FINISHED,
    EXIT_CAUSE_UNKNOWN,
    EXIT_CAUSE_CRASHED, /* this and all that follow are failures */
    EXIT_CAUSE_OUT_OF_MEMORY,
    EXIT_CAUSE_NEVER_READY,
    EXIT_CAUSE_HUNG,
    EXIT_CAUSE_DAMAGED_CELL,
    EXIT_CAUSE_COUNT,
} exit_cause_t;

typedef struct {
    uint64_t serial, revision;
    int64_t started_ms;
    int64_t ready_ms; /* 0 until it is ready */
    int64_t drain_deadline_ms, stop_deadline_ms;
    uint32_t index;
    uint32_t matches; /* given so far */
    uint16_t ports[SPEC_MAX_PORTS];
    uint8_t drain_reasons;
    uint8_t stop_step;
    uint8_t stop_cause; /* an exit_cause_t */
    uint8_t finished_a_match;
    uint8_t stop_step_in_doubt; /* saved, but perhaps not sent */
    uint8_t deadline_owner;     /* a deadline_owner_t */
    uint8_t unused[2];
    char cause[CAUSE_SIZE]; /* of the drain or stop, in words */
} server_record_t;

typedef struct {
    char id[ALLOCATION_ID_SIZE];
    uint64_t server;
    uint64_t generation;
    uint64_t fingerprint; /* of the request, to tell a repeat from another use of its key */
    int64_t since_ms;
    int64_t release_deadline_ms; /* not 0 once it is released */
    uint32_t slot;
    uint32_t match_number; /* so that allocating need not rewrite the server's record */
    uint32_t key_length, context_length;
    int64_t join_deadline_ms;
    uint8_t joined; /* somebody has taken a seat */
    uint8_t starts_open, has_changes;
    uint8_t unused[5];
} allocation_record_t;

typedef enum {
    PARTY_ROSTER, /* came with its allocation */
    PARTY_BACKFILL,
    PARTY_DIRECT,
} party_kind_t;

/* Players who were given seats together. Its members follow it, and then its key. */
typedef struct {
    uint64_t serial, server;
    uint64_t slot_generation;
    uint64_t fingerprint;
    int64_t expires_ms;
    uint32_t slot;
    uint32_t kind;
    uint32_t member_count, key_length;
} party_record_t;

typedef struct {
    uint64_t generation; /* of the seat */
    uint32_t seat;
    uint32_t is_new; /* if not, the player had this seat from an earlier party */
    char player[PLAYER_SIZE];
    char character[CHARACTER_SIZE];
} member_record_t;

_Static_assert(sizeof(fleet_record_t) == 96 && sizeof(revision_record_t) == 32 && sizeof(server_record_t) == 160 &&
                   sizeof(allocation_record_t) == 112 && sizeof(party_record_t) == 56 && sizeof(member_record_t) == 208,
               "a record has no hidden padding");
