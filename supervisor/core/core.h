/* Every decision of the supervisor. Inputs come in here with the monotonic time, which is above 0, and effects go out
 * through effects.h. Call core_step after any input. */
#pragma once

#include "core/effects.h"

/* Serials name servers for good, so `first_serial` must be above all that this host has used: the time in µs will do.
 */
core_t *core_new(const effects_t *effects, void *context, uint64_t first_serial);

/* Has no effects: the processes and records stay. */
void core_free(core_t *core);

/* Does a bounded amount of what is due, and returns when to call again: `now_ms` if more is waiting, or NEVER. */
int64_t core_step(core_t *core, int64_t now_ms);

typedef void core_change_t(void *context, const char *text);

/* Moves towards a configuration, and words each difference to `on_change` (optional). A failure changes nothing. */
int core_configure(core_t *core, const host_spec_t *host, const fleet_spec_t *fleets, uint32_t fleet_count,
                   core_change_t *on_change, void *context, int64_t now_ms, problem_t *problem);

/* ---- Looking up. Each gives NULL for what it does not know. */

fleet_t *core_find_fleet(const core_t *core, const char *name);
server_t *core_find_server(const core_t *core, const char *id);
allocation_t *core_find_allocation(const core_t *core, const char *id);

/* A fleet's name, a server's id or FLEET/INDEX. */
typedef struct {
    fleet_t *fleet;   /* NULL: the host */
    server_t *server; /* NULL: the whole fleet, unless `is_hold` */
    bool is_hold;     /* a persistent server that is down */
    uint32_t index;
} target_t;

bool core_find_target(const core_t *core, const char *name, target_t *target);

/* Whether it takes nothing new because it, or the host, is drained, stopped or removed. */
bool core_fleet_is_closed(const core_t *core, const fleet_t *fleet);

/* Why the fleet is not as it should be; "" if it is. */
void core_describe_problem(const fleet_t *fleet, char *text, size_t size);

const char *server_state_name(server_state_t state);
const char *exit_cause_name(exit_cause_t cause);
const char *note_type_name(note_type_t type);

/* ---- News of processes */

/* The game has rung. */
void core_read_requests(core_t *core, server_t *server, int64_t now_ms);

/* The program has been executed, which makes a game without an SDK ready. */
void core_executed(core_t *core, server_t *server, int64_t now_ms);

typedef struct {
    uint64_t beat;
    uint32_t request_sequence;
    bool damaged;
} pulse_t;

/* `watched_ms` is the time since the last sample for which the supervisor was really looking. */
void core_sample(core_t *core, server_t *server, const pulse_t *pulse, int64_t watched_ms, int64_t now_ms);

/* `cause` is FINISHED (status 0), CRASHED, OUT_OF_MEMORY or UNKNOWN; `words` are like "exited with status 3". */
void core_exited(core_t *core, server_t *server, exit_cause_t cause, const char *words, int64_t now_ms);

void core_resume_launches(core_t *core);

/* ---- Allocation */

typedef enum {
    ALLOCATE_DONE,
    ALLOCATE_REPEATED,
    ALLOCATE_UNKNOWN_FLEET,
    ALLOCATE_KEY_CONFLICT,
    ALLOCATE_NO_CAPACITY,
    ALLOCATE_NO_SEATS,
    ALLOCATE_INVALID, /* no server could take its changes */
    ALLOCATE_FAILED,  /* it could not be recorded */
} allocate_result_t;

/* Good until the next input. */
typedef struct {
    allocation_t *allocation;
    party_t *party; /* NULL without players */
    bool is_new_match;
} placement_t;

/* These set `placement` for the first two results, and `problem` for the others. */
allocate_result_t core_place(core_t *core, const allocation_request_t *request, placement_t *placement, int64_t now_ms,
                             problem_t *problem);
allocate_result_t core_hold_seats(core_t *core, allocation_t *match, const allocation_request_t *request,
                                  placement_t *placement, int64_t now_ms, problem_t *problem);

/* Returns SEAT_WITHDRAWN; or SEAT_TAKEN if the player has joined, or SEAT_FREE if the player has no seat. */
seat_state_t core_withdraw_hold(core_t *core, allocation_t *allocation, const char *player, int64_t now_ms);

/* Joining wakes nobody, so call this before showing seats. */
void core_refresh_seats(core_t *core, allocation_t *allocation, int64_t now_ms);
seat_state_t core_member_state(const party_t *party, const member_record_t *member);

/* A fleet that scales keeps a free slot more for each caller that waits, and at least the hinted number. */
void core_forget_demand(core_t *core);
void core_add_demand(core_t *core, fleet_t *fleet);
void core_hint_standby(core_t *core, fleet_t *fleet, uint32_t slots, int64_t for_ms, int64_t now_ms);

/* Its id and key are unknown from here on. The slot is free once the game has ended the match too. */
void core_release(core_t *core, allocation_t *allocation, int64_t now_ms);

/* ---- The admin */

typedef enum {
    COMMAND_STOP,
    COMMAND_START,
    COMMAND_RESTART,
    COMMAND_DRAIN,
    COMMAND_UNDRAIN,
} command_kind_t;

typedef struct {
    command_kind_t kind;
    target_t target;
    bool now;            /* do not wait for matches and players */
    int64_t deadline_ms; /* wait only this long; 0: no limit */
} command_t;

/* Returns 0 or a refusal, and words either in `outcome`. The target's server may be gone afterwards. */
int core_command(core_t *core, const command_t *command, int64_t now_ms, problem_t *outcome);

/* Sends SIGKILL to every server of a host that is stopping. */
void core_kill_all(core_t *core, int64_t now_ms);

static inline bool core_host_is_draining(const core_t *core)
{
    return core->stopping || core->saved.drained;
}

static inline bool core_has_stopped(const core_t *core)
{
    return core->stopping && core->processes == 0;
}

/* ---- Adoption: restore in this order, call core_finish_restoring, report each server as core_adopted or core_exited,
 * and configure. Restoring has no effects, and gives NULL when memory is short or the record contradicts another. */

void core_restore_host(core_t *core, const host_record_t *record);
/* `holds` and `members` follow a record of any size, so they need not be aligned. */
fleet_t *core_restore_fleet(core_t *core, const fleet_record_t *record, const void *holds, const fleet_spec_t *spec);
revision_t *core_restore_revision(core_t *core, fleet_t *fleet, const revision_record_t *record,
                                  const fleet_spec_t *spec);
server_t *core_restore_server(core_t *core, revision_t *revision, const server_record_t *record);
allocation_t *core_restore_allocation(core_t *core, server_t *server, const allocation_record_t *record,
                                      const char *key, const char *context);

party_t *core_restore_party(core_t *core, allocation_t *allocation, const party_record_t *record, const void *members,
                            const char *key);

/* Fails if a fleet lacks its current revision. */
int core_finish_restoring(core_t *core, problem_t *problem);

/* The process lives, and its cell is open again. */
void core_adopted(core_t *core, server_t *server, int64_t now_ms);

/* What a repeat of a request with this key would get. False if it would be a new one. */
bool core_find_placement(core_t *core, const char *key, placement_t *placement, int64_t now_ms);

/* Nobody has come or holds a seat, and only the players that it was made for ever had one. */
bool core_match_is_unused(core_t *core, allocation_t *allocation, int64_t now_ms);
