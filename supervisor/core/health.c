/* What a running game says and fails to say: its requests, its heartbeat and its deadlines. */
#include "core/internal.h"

#include "base/duration.h"

#include <stdio.h>

bool server_has_polled(core_t *core, server_t *server)
{
    return server->beat || EFFECT(core, read_requests, server).beat;
}

void server_read_requests(core_t *core, server_t *server)
{
    const requests_t requests = EFFECT(core, read_requests, server);
    server->request_sequence = requests.sequence;
    server->busy_until_ms = requests.busy_until_ms;
    server->reserve_until_ms = requests.reserve_until_ms;
    if (requests.damaged) {
        server_stop(core, server, EXIT_CAUSE_DAMAGED_CELL, CAUSE_DAMAGED);
        return;
    }
    if (server->revision->spec->seats)
        server->revision->checks_tickets |= EFFECT(core, checks_tickets, server);
    if (requests.failed)
        server_stop(core, server, EXIT_CAUSE_HUNG,
                    requests.failure[0] ? requests.failure : "it said that it had failed");
    if (requests.ready)
        server_become_ready(core, server);
    if (requests.shutdown)
        server_mark_draining(core, server, DRAIN_SHUTDOWN, "it asked to be replaced");
    server_settle(core, server);
}

void core_read_requests(core_t *core, server_t *server, int64_t now_ms)
{
    core->now_ms = now_ms;
    server_read_requests(core, server);
}

void core_executed(core_t *core, server_t *server, int64_t now_ms)
{
    core->now_ms = now_ms;
    if (spec_uses_cell(server->revision->spec))
        return;
    server_become_ready(core, server);
    server_update(core, server);
}

static void stop_for_lateness(core_t *core, server_t *server, exit_cause_t cause, const char *what, int64_t limit_ms)
{
    char words[CAUSE_SIZE];
    snprintf(words, sizeof words, "%s %s", what, duration_format(limit_ms).text);
    server_stop(core, server, cause, words);
}

/* While it loads, only the start deadline applies. */
static void judge_silence(core_t *core, server_t *server, int64_t watched_ms)
{
    if (!server->saved.ready_ms || core->now_ms < server->busy_until_ms) {
        server->silent_ms = 0;
        return;
    }
    const int64_t limit_ms = server->fleet->spec->timeouts.heartbeat_ms;
    server->silent_ms += watched_ms;
    if (!limit_ms || server->silent_ms <= limit_ms)
        return;
    /* The beat is then the bridge's, which judges its game itself. Without it a match can finish, but none can start.
     */
    if (!server->revision->spec->bridged)
        stop_for_lateness(core, server, EXIT_CAUSE_HUNG, "no heartbeat for", limit_ms);
    else if (!(server->saved.drain_reasons & DRAIN_SPENT))
        server_drain(core, server, DRAIN_SPENT, "its bridge has died");
}

void core_sample(core_t *core, server_t *server, const pulse_t *pulse, int64_t watched_ms, int64_t now_ms)
{
    core->now_ms = now_ms;
    if (server->state == SERVER_STOPPING)
        return;
    if (pulse->request_sequence != server->request_sequence || pulse->damaged || server->must_look_again)
        server_read_requests(core, server);
    else if (server->state == SERVER_DRAINING && !server_occupied_slots(server) && !EFFECT(core, read_players, server))
        server_settle(core, server);

    if (pulse->beat != server->beat) {
        server->beat = pulse->beat;
        server->silent_ms = 0;
    } else if (server->beat) {
        judge_silence(core, server, watched_ms);
    }
}

static int64_t start_deadline(const server_t *server)
{
    const int64_t limit_ms = server->fleet->spec->timeouts.start_ms;
    if (server->saved.ready_ms || !limit_ms)
        return NEVER;
    const int64_t at_ms = server->saved.started_ms + limit_ms;
    return server->busy_until_ms > at_ms ? server->busy_until_ms : at_ms;
}

static int64_t proof_time(const server_t *server)
{
    const fleet_t *fleet = server->fleet;
    const bool awaited = server->revision == fleet->current && fleet->serving != fleet->current;
    return awaited && server->saved.ready_ms ? server->saved.ready_ms + PROOF_MS : NEVER;
}

static int64_t retirement_time(const server_t *server)
{
    const int64_t age_ms = server->fleet->spec->max_age_ms;
    if (!age_ms || !server->saved.ready_ms || server->saved.drain_reasons & DRAIN_SPENT)
        return NEVER;
    const int64_t at_ms = server->saved.started_ms + age_ms;
    return server->retry_at_ms > at_ms ? server->retry_at_ms : at_ms;
}

/* What could not be settled is left to the next sample, so that a game cannot keep a deadline due. */
static int64_t slot_deadline(const server_t *server)
{
    int64_t at_ms = NEVER;
    if (server->must_look_again)
        return at_ms;
    if (server->slots_in_state[SLOT_RESERVED])
        at_ms = sooner(at_ms, server->reserve_until_ms);
    const fleet_spec_t *spec = server->revision->spec;
    for (uint32_t slot = 0; (server->slots_in_state[SLOT_RELEASED] || spec->seats) && slot < spec->slots; slot++) {
        const allocation_t *allocation = server->slots[slot].allocation;
        if (allocation) {
            at_ms = sooner(at_ms, allocation->saved.release_deadline_ms);
            at_ms = sooner(sooner(at_ms, allocation->seat_deadline_ms), allocation->saved.join_deadline_ms);
        }
    }
    return at_ms;
}

int64_t server_next_deadline(const server_t *server)
{
    if (server->has_exited)
        return server->retry_at_ms;
    if (server->saved.stop_step)
        return sooner(NEVER, server->saved.stop_deadline_ms);
    int64_t at_ms = sooner(slot_deadline(server), server->saved.drain_deadline_ms);
    at_ms = sooner(at_ms, start_deadline(server));
    at_ms = sooner(at_ms, proof_time(server));
    return sooner(at_ms, retirement_time(server));
}

/* A server that has exited is no longer counted, though its successor may be yet to start. */
static uint32_t awaited_launches(const fleet_t *fleet)
{
    const uint32_t present = tally_active(&fleet->tally) + tally_leaving(&fleet->tally);
    return fleet->wanted > present && !fleet->obstacle[0] ? fleet->wanted - present : 0;
}

/* Servers that started together age together, so idle ones go a few at a time. */
static void retire_for_age(core_t *core, server_t *server)
{
    const uint32_t *in = server->fleet->tally.in_state;
    const uint32_t away =
        in[SERVER_STARTING] + in[SERVER_STOPPING] + in[SERVER_EXITED] + awaited_launches(server->fleet);
    if (server->state == SERVER_READY && away >= fleet_batch_size(server->fleet))
        server->retry_at_ms = core->now_ms + LOOK_AGAIN_MS;
    else
        server_mark_draining(core, server, DRAIN_SPENT, "it has reached max_age");
}

static void meet_deadlines(core_t *core, server_t *server)
{
    const int64_t now_ms = core->now_ms;
    if (proof_time(server) <= now_ms)
        rollout_prove(core, server->revision);
    if (retirement_time(server) <= now_ms)
        retire_for_age(core, server);
    if (sooner(NEVER, server->saved.drain_deadline_ms) <= now_ms)
        server_stop(core, server, EXIT_CAUSE_STOPPED, "the deadline of its drain has passed");
    else if (start_deadline(server) <= now_ms)
        stop_for_lateness(core, server, EXIT_CAUSE_NEVER_READY, "not ready within",
                          server->fleet->spec->timeouts.start_ms);
    server_settle(core, server);
}

void server_expire(core_t *core, deadline_t *deadline)
{
    server_t *server = container_of(deadline, server_t, deadline);
    if (server->has_exited) {
        server_discard(core, server);
    } else if (server->saved.stop_step) {
        server_take_next_stop_step(core, server);
    } else {
        /* A sign of life that is still on its way comes first. */
        server_read_requests(core, server);
        if (!server->saved.stop_step)
            meet_deadlines(core, server);
    }
}
