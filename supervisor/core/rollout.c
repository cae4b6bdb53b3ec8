/* Replacing one revision by another. A new revision is first on trial with one server, while the last proven one keeps
 * serving. Once it is proven, the old servers go as the new ones become ready. */
#include "core/internal.h"

#include <stdio.h>
#include <string.h>

static uint32_t configured_surge(const fleet_t *fleet)
{
    const amount_t surge = fleet->spec->surge;
    return surge.percent ? (uint32_t)(((uint64_t)fleet->wanted * surge.value + 99) / 100) : surge.value;
}

/* An index has one folder and one set of fixed ports, and there are none past the last. */
static uint32_t fleet_surge(const fleet_t *fleet)
{
    const fleet_spec_t *spec = fleet->spec;
    return spec->persistent || (spec->fixed_ports && !spec->scales) ? 0 : configured_surge(fleet);
}

uint32_t fleet_batch_size(const fleet_t *fleet)
{
    const uint32_t surge = configured_surge(fleet);
    return surge ? surge : 1;
}

bool fleet_is_on_trial(const fleet_t *fleet)
{
    return fleet->serving && fleet->serving != fleet->current;
}

bool revision_is_kept(const core_t *core, const revision_t *revision)
{
    return revision->saved.kept_until_ms > core->now_ms && revision != revision->fleet->current &&
           !core_fleet_is_closed(core, revision->fleet) && fleet_surge(revision->fleet);
}

void fleet_set_lent(core_t *core, fleet_t *fleet, uint32_t lent)
{
    core->lent += lent - fleet->lent;
    fleet->lent = lent;
}

static uint32_t outdated_active(const fleet_t *fleet)
{
    return tally_active(&fleet->tally) - tally_active(&fleet->current->tally);
}

static uint32_t not_yet_up(const tally_t *tally)
{
    return tally->in_state[SERVER_STARTING] + tally->in_state[SERVER_EXITED];
}

void rollout_begin(core_t *core, fleet_t *fleet, revision_t *revision)
{
    revision_t *previous = fleet->current;
    if (!fleet->serving && tally_active(&previous->tally) > not_yet_up(&previous->tally))
        fleet->serving = previous;
    fleet->current = revision;
    list_remove(&revision->in_fleet);
    list_insert_after(&fleet->revisions, &revision->in_fleet);
    fleet_save(core, fleet);
    note_that(core, (note_t){.type = NOTE_ROLLOUT_STARTED, .fleet = fleet}, "rolling out revision %u%s%s",
              revision->saved.number, revision->spec->version[0] ? ", version " : "", revision->spec->version);
    if (previous == fleet->serving)
        return;
    list_for_each_safe (node, &previous->servers)
        if (!server_at(node)->saved.ready_ms)
            server_drain(core, server_at(node), DRAIN_OUTDATED, CAUSE_OUTDATED);
}

void rollout_prove(core_t *core, revision_t *revision)
{
    fleet_t *fleet = revision->fleet;
    revision_t *previous = fleet->serving;
    if (revision != fleet->current || revision == previous)
        return;
    if (previous && fleet->spec->keep_old_ms && strcmp(previous->spec->version, revision->spec->version) != 0) {
        previous->saved.kept_until_ms = core->now_ms + fleet->spec->keep_old_ms;
        revision_save(core, previous);
    }
    if (fleet->failure.of_new_revision)
        fleet_clear_failure(fleet);
    fleet->serving = revision;
    fleet->saved.stalled = false;
    fleet_save(core, fleet);
}

/* A trial that failed at the cost of a serving place is not repeated, or that place would flap for ever. */
bool rollout_stall_if_lent(core_t *core, fleet_t *fleet)
{
    if (outdated_active(fleet) >= fleet->wanted)
        return false;
    fleet->saved.stalled = true;
    fleet_set_lent(core, fleet, 1); /* so that no other fleet takes the place before it is given back */
    fleet_save(core, fleet);
    return true;
}

void rollout_note_stall(core_t *core, fleet_t *fleet, const char *text)
{
    note_that(core, (note_t){NOTE_ROLLOUT_STALLED, true, .fleet = fleet},
              "revision %u is stalled, and revision %u keeps serving: its server %s", fleet->current->saved.number,
              fleet->serving->saved.number, text);
}

/* The one server that lets old clients still find their version. */
static bool is_last_kept(const core_t *core, const server_t *server)
{
    return revision_is_kept(core, server->revision) && tally_active(&server->revision->tally) == 1 &&
           (server->counted.free_slots || server->state == SERVER_STARTING || server->state == SERVER_EXITED);
}

/* Stops up to `count` outdated servers that are empty, the oldest revision first, and returns how many. Those with
 * players on the way are drained if `drain_others`. */
static uint32_t stop_idle(core_t *core, fleet_t *fleet, uint32_t count, bool drain_others)
{
    uint32_t stopped = 0;
    for (list_t *older = fleet->revisions.previous; revision_at(older) != fleet->current; older = older->previous) {
        revision_t *revision = revision_at(older);
        list_for_each (node, &revision->servers) {
            server_t *server = server_at(node);
            if (stopped == count || !revision->tally.in_state[SERVER_READY])
                break;
            if (server->state != SERVER_READY || is_last_kept(core, server) ||
                (!drain_others && EFFECT(core, read_players, server)))
                continue;
            server_drain(core, server, DRAIN_OUTDATED, CAUSE_OUTDATED);
            stopped += server->state == SERVER_STOPPING;
        }
    }
    return stopped;
}

/* A loan that did not make room is repeated only if the fleet is not short of a server for it. */
static bool may_lend(const fleet_t *fleet, uint32_t extra)
{
    const bool is_whole = tally_active(&fleet->tally) >= fleet->wanted;
    return (!fleet->lent || is_whole) && !fleet->tally.in_state[SERVER_STOPPING] &&
           !not_yet_up(&fleet->current->tally) && fleet_load(fleet) <= fleet->wanted + extra;
}

/* A lent place is left alone until the trial has had its chance there. One that could not even start has failed. */
static void refill_serving(core_t *core, fleet_t *fleet, uint32_t extra, problem_t *obstacle)
{
    const uint32_t awaited = (fleet->tally.in_state[SERVER_STOPPING] ? fleet->lent : 0) +
                             (extra ? 0 : tally_leaving(&fleet->current->tally));
    if (outdated_active(fleet) + awaited >= fleet->wanted)
        return;
    if (fleet_grow(core, fleet->serving, extra, obstacle) != LAUNCH_DONE || !fleet->lent || fleet->saved.stalled ||
        !obstacle->text[0] || outdated_active(fleet) < fleet->wanted)
        return;
    fleet_clear_failure(fleet);
    fleet->saved.stalled = true;
    fleet->failure.of_new_revision = true;
    snprintf(fleet->failure.text, sizeof fleet->failure.text, "could not start: %.180s", obstacle->text);
    fleet_save(core, fleet);
    rollout_note_stall(core, fleet, fleet->failure.text);
}

void rollout_plan_trial(core_t *core, fleet_t *fleet, problem_t *obstacle)
{
    /* A buffer that has yet to shrink must not keep the trial waiting. */
    const uint32_t extra = fleet_surge(fleet) && fleet->spec->scales ? SPEC_MAX_SERVERS : fleet_surge(fleet);
    /* One that is being stopped has yet to be judged. */
    const bool has_trial = !list_is_empty(&fleet->current->servers);
    fleet_shrink(core, fleet, !has_trial || fleet->wanted);
    if (!fleet->wanted || fleet->saved.stalled) {
        if (outdated_active(fleet) >= fleet->wanted)
            fleet_set_lent(core, fleet, 0);
    } else if (!has_trial) {
        const launch_result_t result = fleet_grow(core, fleet->current, extra, obstacle);
        if (result == LAUNCH_DONE)
            return;
        if (result == LAUNCH_NO_ROOM && may_lend(fleet, extra)) {
            fleet_set_lent(core, fleet, stop_idle(core, fleet, 1, false));
            fleet->look_again_ms = core->now_ms + LOOK_AGAIN_MS; /* players leave without notice */
        }
    }
    refill_serving(core, fleet, has_trial && extra, obstacle);
}

static void drain_all_but_idle(core_t *core, revision_t *revision)
{
    if (tally_active(&revision->tally) == revision->tally.in_state[SERVER_READY])
        return;
    list_for_each_safe (node, &revision->servers) {
        server_t *server = server_at(node);
        if (server->state != SERVER_READY && !tally_leaving(&server->counted) && !is_last_kept(core, server))
            server_drain(core, server, DRAIN_OUTDATED, CAUSE_OUTDATED);
    }
}

static void stop_replaced(core_t *core, fleet_t *fleet, uint32_t kept)
{
    const tally_t *tally = &fleet->tally;
    const bool counts_leaving = fleet_load(fleet) > tally_active(tally);
    const uint32_t up =
        tally_active(tally) - not_yet_up(tally) + (counts_leaving ? tally->in_state[SERVER_DRAINING] : 0);
    if (up > fleet->wanted + kept)
        stop_idle(core, fleet, up - fleet->wanted - kept, true);
    else if (tally_active(&fleet->current->tally) - not_yet_up(&fleet->current->tally) >= fleet->wanted)
        stop_idle(core, fleet, UINT32_MAX, true);
}

static void refill_kept(core_t *core, fleet_t *fleet, uint32_t extra)
{
    problem_t ignored = {""}; /* the old version gets only what room is left */
    list_for_each (node, &fleet->revisions)
        if (revision_is_kept(core, revision_at(node)) && !tally_active(&revision_at(node)->tally))
            fleet_grow(core, revision_at(node), extra, &ignored);
}

static bool holds_fixed_port(const server_t *server, const fleet_spec_t *spec, uint32_t index)
{
    for (uint32_t held = 0; held < server->revision->spec->port_count; held++)
        for (uint32_t i = 0; i < spec->port_count; i++)
            if (server->saved.ports[held] == spec_fixed_port(spec, i, index))
                return true;
    return false;
}

/* When fixed ports have moved, the next index may need those of an old server, which then goes out of turn. */
static void clear_fixed_ports(core_t *core, fleet_t *fleet)
{
    const uint32_t next = fleet_lowest_free_index(fleet);
    for (uint32_t index = 0; outdated_active(fleet) && index < fleet->place_count; index++) {
        server_t *server = fleet->places[index].server;
        if (server && server->revision != fleet->current && server->state == SERVER_READY &&
            holds_fixed_port(server, fleet->current->spec, next))
            server_drain(core, server, DRAIN_OUTDATED, CAUSE_OUTDATED);
    }
}

static void make_room(core_t *core, fleet_t *fleet, uint32_t extra, const problem_t *obstacle)
{
    if (obstacle->text[0] && fleet->current->spec->fixed_ports)
        clear_fixed_ports(core, fleet);
    if (!may_lend(fleet, extra))
        return;
    const uint32_t missing = fleet->wanted - tally_active(&fleet->current->tally), batch = fleet_batch_size(fleet);
    fleet_set_lent(core, fleet, stop_idle(core, fleet, missing < batch ? missing : batch, true));
}

/* Also plans a fleet that has only its current revision. */
void rollout_plan(core_t *core, fleet_t *fleet, problem_t *obstacle)
{
    revision_t *current = fleet->current;
    uint32_t kept = 0;
    list_for_each (node, &fleet->revisions) {
        kept += revision_is_kept(core, revision_at(node));
        if (revision_at(node) != current)
            drain_all_but_idle(core, revision_at(node));
    }
    fleet->wanted = fleet_compute_wanted(core, fleet);
    if (outdated_active(fleet))
        stop_replaced(core, fleet, kept);
    fleet_shrink(core, fleet, false);

    const bool rolling = kept || tally_processes(&fleet->tally) > tally_processes(&current->tally);
    const uint32_t extra = rolling ? fleet_surge(fleet) + kept : 0;
    if (tally_active(&current->tally) >= fleet->wanted) {
        fleet_set_lent(core, fleet, 0);
        refill_kept(core, fleet, extra);
    } else if (fleet_grow(core, current, extra, obstacle) == LAUNCH_NO_ROOM) {
        make_room(core, fleet, extra, obstacle);
    }
}
