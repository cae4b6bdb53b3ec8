/* All that the core asks of the world. Each effect is carried out before it returns, and never calls the core. */
#pragma once

#include "base/problem.h"
#include "core/model.h"

typedef enum {
    NOTE_SERVER_STARTED,
    NOTE_SERVER_READY,
    NOTE_SERVER_DRAINING,
    NOTE_SERVER_UNDRAINED,
    NOTE_SERVER_STOPPING,
    NOTE_SERVER_EXITED,
    NOTE_ALLOCATED,
    NOTE_RELEASED,
    NOTE_ENDED,
    NOTE_FLEET_BLOCKED,
    NOTE_PORT_SKIPPED,
    NOTE_ROLLOUT_STARTED,
    NOTE_ROLLOUT_STALLED,
    NOTE_ROLLOUT_FINISHED,
    NOTE_TYPE_COUNT,
} note_type_t;

/* Something that happened, for the event ring, the log and the metrics. */
typedef struct {
    note_type_t type;
    bool is_trouble;
    exit_cause_t exit_cause; /* for NOTE_SERVER_EXITED */
    fleet_t *fleet;
    server_t *server;               /* or NULL */
    const allocation_t *allocation; /* or NULL */
    const char *message;
} note_t;

/* What a game has asked for in its cell. */
typedef struct {
    uint32_t sequence;
    bool ready, shutdown, damaged, failed;
    char failure[CAUSE_SIZE];
    int64_t reserve_until_ms, busy_until_ms;
    uint64_t beat;
} requests_t;

typedef struct {
    int64_t count, capacity;
    bool contains;
} gauge_reading_t;

typedef struct {
    uint64_t word;
    int64_t away_until_ms;
} seat_reading_t;

typedef struct effects {
    /* Saving commits an object's record, and forgetting drops it before the object is freed. Only the first save of an
     * object can fail. A specification must stay valid from the save that names it until the next save or forget. */
    void (*save_host)(void *context);
    int (*save_fleet)(void *context, fleet_t *fleet, problem_t *problem);
    int (*save_revision)(void *context, revision_t *revision, problem_t *problem);
    void (*save_server)(void *context, server_t *server);
    int (*save_allocation)(void *context, allocation_t *allocation, problem_t *problem);
    int (*save_party)(void *context, party_t *party, problem_t *problem);
    void (*forget_party)(void *context, party_t *party);
    void (*forget_fleet)(void *context, fleet_t *fleet);
    void (*forget_revision)(void *context, revision_t *revision);
    void (*forget_server)(void *context, server_t *server); /* as its process ends; no effect names it afterwards */
    void (*forget_allocation)(void *context, allocation_t *allocation);

    /* For readers. */
    void (*show_fleet)(void *context, fleet_t *fleet);
    void (*show_server)(void *context, server_t *server);
    void (*show_allocation)(void *context, allocation_t *allocation);
    void (*note)(void *context, const note_t *note);

    /* The machine. After may_launch has said no, core_resume_launches must follow. */
    bool (*may_launch)(void *context);
    bool (*memory_is_short)(void *context);
    bool (*port_is_free)(void *context, uint16_t port);
    uint64_t (*random)(void *context);

    /* The process. Launching saves the server and makes its cell; a failure leaves nothing, and is -EBUSY if
     * stopping another server would help. */
    int (*launch)(void *context, server_t *server, problem_t *problem);
    void (*signal)(void *context, server_t *server, int signal_number);
    void (*console)(void *context, server_t *server, const char *line);

    /* The cell, whose contents are the game's to spoil. */
    requests_t (*read_requests)(void *context, server_t *server);
    int64_t (*read_players)(void *context, server_t *server);
    uint64_t (*read_slot)(void *context, server_t *server, uint32_t slot);
    bool (*swap_slot)(void *context, server_t *server, uint32_t slot, uint64_t expected, uint64_t desired);
    void (*fill_slot)(void *context, const allocation_t *allocation);
    void (*announce_slot)(void *context, server_t *server, uint32_t slot);
    void (*give_orders)(void *context, server_t *server, bool drain, bool stop);

    /* Its counters, lists and labels. `value` is one to look for in a list, and a label lasts until the next effect. */
    gauge_reading_t (*read_gauge)(void *context, server_t *server, bool is_list, uint32_t number, const char *value);
    const char *(*read_label)(void *context, server_t *server, const char *key);
    bool (*make_changes)(void *context, server_t *server, const changes_t *changes, bool only_check);

    /* Its seats. Backfill is the size that the match wants, or -1 if the game has not said. */
    seat_reading_t (*read_seat)(void *context, server_t *server, uint32_t slot, uint32_t seat);
    bool (*swap_seat)(void *context, server_t *server, uint32_t slot, uint32_t seat, uint64_t expected,
                      uint64_t desired);
    void (*fill_seat)(void *context, const party_t *party, const member_record_t *member, uint64_t ended);
    int (*read_backfill)(void *context, const allocation_t *allocation);
    bool (*checks_tickets)(void *context, server_t *server);
} effects_t;
