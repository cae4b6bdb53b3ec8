/* What the core's files ask of each other. */
#pragma once

#include "core/core.h"

enum {
    PROOF_MS = 1000,            /* ready for this long, a server proves its revision */
    HEALTHY_MS = 30000,         /* ready for this long, it wipes out the failures before it */
    FIRST_BACK_OFF_MS = 250,    /* before the second retry; the first is immediate */
    MAX_BACK_OFF_MS = 120000,   /* it doubles up to this */
    LOOK_AGAIN_MS = 500,        /* at an obstacle that gives no notice when it goes */
    FIRST_POLL_GRACE_MS = 1000, /* for a game that has never polled to end a released allocation */
    FAULTY_STOP_MS = 2000,      /* from the signal to SIGKILL, for a game that is past saving anything */
    DOUBT_MS = 30 * 1000,       /* until a stop step that has no deadline is repeated */
};

#define CAUSE_SURPLUS "the fleet has more servers than it wants"
#define CAUSE_OUTDATED "its revision is outdated"
#define CAUSE_DAMAGED "it damaged its cell"

#define EFFECT(core, name, ...) ((core)->effects->name((core)->context, __VA_ARGS__))

#define fleet_at(node) container_of(node, fleet_t, in_host)
#define revision_at(node) container_of(node, revision_t, in_fleet)
#define party_at(node) container_of(node, party_t, in_allocation)
#define server_at(node) container_of(node, server_t, in_revision)

/* notes.c */
__attribute__((format(printf, 3, 4))) void note_that(core_t *core, note_t note, const char *format, ...);
void name_server(char id[SERVER_ID_SIZE], const char *fleet, uint64_t serial);
void name_allocation(core_t *core, char id[ALLOCATION_ID_SIZE]);

/* objects.c: making and freeing, without effects. */
fleet_t *fleet_new(core_t *core, const fleet_record_t *record, const fleet_spec_t *spec);
revision_t *revision_new(fleet_t *fleet, const revision_record_t *record, const fleet_spec_t *spec);
server_t *server_new(core_t *core, revision_t *revision, const server_record_t *record);
allocation_t *allocation_new(server_t *server, const allocation_record_t *record, const char *key, const char *context);
void allocation_attach(core_t *core, allocation_t *allocation);
void allocation_hide(core_t *core, allocation_t *allocation);
void server_vacate(core_t *core, server_t *server);
void fleet_free(core_t *core, fleet_t *fleet);
void revision_free(revision_t *revision);
void server_free(core_t *core, server_t *server);
void allocation_free(core_t *core, allocation_t *allocation);

/* state.c */
void server_count(server_t *server, server_state_t state);
void server_update(core_t *core, server_t *server);
void server_discard(core_t *core, server_t *server);
uint32_t server_matches_left(const server_t *server);
bool server_is_open(const server_t *server);
uint32_t server_occupied_slots(const server_t *server);

/* lifecycle.c */
void server_settle(core_t *core, server_t *server);
void server_become_ready(core_t *core, server_t *server);
void server_mark_draining(core_t *core, server_t *server, drain_reason_t reason, const char *cause);
void server_drain(core_t *core, server_t *server, drain_reason_t reason, const char *cause);
void server_undrain(core_t *core, server_t *server, unsigned reasons);
void server_stop(core_t *core, server_t *server, exit_cause_t cause, const char *words);
void server_take_stop_step(core_t *core, server_t *server, stop_step_t step);
void server_take_next_stop_step(core_t *core, server_t *server);

/* health.c */
bool server_has_polled(core_t *core, server_t *server);
int64_t server_next_deadline(const server_t *server);
void server_expire(core_t *core, deadline_t *deadline);
void server_read_requests(core_t *core, server_t *server);

/* exits.c */
void fleet_clear_failure(fleet_t *fleet);
void fleet_forgive(core_t *core, fleet_t *fleet);
void fleet_review_failure(core_t *core, fleet_t *fleet);

/* slots.c */
void slot_set_state(server_t *server, uint32_t slot, slot_state_t state);
bool slot_move(core_t *core, server_t *server, uint32_t slot, slot_state_t from, slot_state_t to);
allocation_t *slot_new_allocation(core_t *core, server_t *server, uint32_t slot, const allocation_request_t *request,
                                  problem_t *problem);
void allocation_save(core_t *core, allocation_t *allocation);
bool slot_publish(core_t *core, allocation_t *allocation, slot_state_t from);
void allocation_drop(core_t *core, allocation_t *allocation, const char *why);
bool slots_reconcile(core_t *core, server_t *server);

/* release.c */
void allocation_release(core_t *core, allocation_t *allocation, const char *why);

/* choose.c */
typedef struct {
    server_t *server;    /* NULL: nothing fits */
    allocation_t *match; /* NULL: a free slot */
} candidate_t;

/* Fails if a change names a counter or a list that none of the request's fleets has. `request->fleet` must exist. */
int changes_check(const core_t *core, const allocation_request_t *request, problem_t *problem);
const gauge_t *selectors_find_unknown_gauge(const fleet_t *fleet, const allocation_request_t *request); /* or NULL */

candidate_t choose_candidate(core_t *core, const allocation_request_t *request, const selector_t *selector);

/* seats.c */
bool seat_swap(core_t *core, const allocation_t *allocation, uint32_t seat, uint64_t expected, uint64_t desired);
void seats_clear(core_t *core, allocation_t *allocation);
void seats_count(core_t *core, allocation_t *allocation);
void seats_reconcile(core_t *core, allocation_t *allocation);
bool seats_were_never_taken(core_t *core, allocation_t *allocation);
int seats_find_player(const core_t *core, const allocation_t *allocation, const char *player);

/* parties.c */
party_t *party_new(allocation_t *allocation, const party_record_t *record, const char *key);
void party_attach(core_t *core, party_t *party);
void party_free(core_t *core, party_t *party);
void party_drop(core_t *core, party_t *party);
void parties_drop_spent(core_t *core, allocation_t *allocation);
party_t *party_find(const allocation_t *allocation, party_kind_t kind, const char *key);
allocate_result_t party_commit(core_t *core, allocation_t *allocation, const allocation_request_t *request,
                               party_kind_t kind, party_t **made, problem_t *problem);
void party_take_back(core_t *core, party_t *party);
void party_publish(core_t *core, party_t *party);
void party_publish_again(core_t *core, allocation_t *allocation, uint32_t seat);
void party_set_join_deadline(core_t *core, const party_t *party);

/* fleets.c */
void fleet_touch(core_t *core, fleet_t *fleet);
void fleet_save(core_t *core, fleet_t *fleet);
void revision_save(core_t *core, revision_t *revision);
revision_t *fleet_add_revision(core_t *core, fleet_t *fleet, const fleet_spec_t *spec, problem_t *problem);
void fleet_drop_revision(core_t *core, revision_t *revision);
void fleet_drop(core_t *core, fleet_t *fleet);
const char *fleet_closure(const core_t *core, const fleet_t *fleet); /* why it is closed, or NULL */
void server_review_deadline(core_t *core, server_t *server);
void fleet_review_drains(core_t *core, fleet_t *fleet);
hold_record_t *fleet_find_hold(const fleet_t *fleet, uint32_t index);
uint32_t fleet_lowest_free_index(fleet_t *fleet);

/* launch.c */
typedef enum {
    LAUNCH_DONE,
    LAUNCH_LATER,
    LAUNCH_NO_ROOM, /* stopping another server would help */
} launch_result_t;
launch_result_t fleet_launch(core_t *core, revision_t *revision, problem_t *obstacle);

/* scaling.c */
uint32_t fleet_compute_wanted(const core_t *core, const fleet_t *fleet);
uint32_t fleet_load(const fleet_t *fleet);
launch_result_t fleet_grow(core_t *core, revision_t *revision, uint32_t extra, problem_t *obstacle);
void fleet_shrink(core_t *core, fleet_t *fleet, bool outdated);

/* rollout.c */
uint32_t fleet_batch_size(const fleet_t *fleet);
bool fleet_is_on_trial(const fleet_t *fleet);
bool revision_is_kept(const core_t *core, const revision_t *revision);
void fleet_set_lent(core_t *core, fleet_t *fleet, uint32_t lent);
void rollout_begin(core_t *core, fleet_t *fleet, revision_t *revision);
void rollout_prove(core_t *core, revision_t *revision);
bool rollout_stall_if_lent(core_t *core, fleet_t *fleet);
void rollout_note_stall(core_t *core, fleet_t *fleet, const char *text);
void rollout_plan_trial(core_t *core, fleet_t *fleet, problem_t *obstacle);
void rollout_plan(core_t *core, fleet_t *fleet, problem_t *obstacle);

/* plan.c */
void fleet_plan(core_t *core, fleet_t *fleet);
void fleet_expire(core_t *core, deadline_t *deadline);
