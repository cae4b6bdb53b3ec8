/* Starts one server, if the host has what it needs. */
#include "core/internal.h"

#include "base/duration.h"

#include <errno.h>

enum {
    MAX_PORT_PROBES = 64 /* for one launch; the next one goes on from there */
};

static bool find_fixed_ports(core_t *core, const fleet_spec_t *spec, server_record_t *record, problem_t *obstacle)
{
    for (uint32_t i = 0; i < spec->port_count; i++) {
        const uint16_t port = record->ports[i] = spec_fixed_port(spec, i, record->index);
        if (!port || ports_is_taken(&core->ports, port) || !EFFECT(core, port_is_free, port)) {
            problem_set(obstacle, "cannot start %s/%u: port %u is in use by %s", spec->name, record->index, port,
                        ports_is_taken(&core->ports, port) ? "another server" : "another program, or not allowed");
            return false;
        }
    }
    return true;
}

static uint16_t first_busy_port(core_t *core, uint16_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!EFFECT(core, port_is_free, (uint16_t)(first + i)))
            return (uint16_t)(first + i);
    return 0;
}

static bool find_free_ports(core_t *core, fleet_t *fleet, uint32_t count, server_record_t *record, problem_t *obstacle)
{
    port_pool_t *pool = &core->ports;
    const bool tight = core->mixes_port_counts && pool->free_count * 2 < pool->last - pool->first + 1U;
    uint16_t busy[MAX_PORT_PROBES], first;
    uint32_t busy_count = 0;
    while ((first = busy_count < MAX_PORT_PROBES ? ports_find(pool, count, tight) : 0)) {
        busy[busy_count] = first_busy_port(core, first, count);
        if (!busy[busy_count])
            break;
        ports_take(pool, busy[busy_count++]);
    }
    for (uint32_t i = 0; i < busy_count; i++) {
        ports_give_back(pool, busy[i]); /* to the end of the queue */
        if (first)
            note_that(core, (note_t){NOTE_PORT_SKIPPED, true, .fleet = fleet},
                      "skipped port %u, which another program holds", busy[i]);
    }
    for (uint32_t i = 0; i < count; i++)
        record->ports[i] = (uint16_t)(first + i);
    if (!first)
        problem_set(obstacle, "host.ports (%u-%u) has no %s left%s", pool->first, pool->last,
                    count > 1 ? "run of free ports" : "free port", busy_count ? " that no other program holds" : "");
    return first != 0;
}

/* A lent place whose server is still stopping is counted as a process already. */
static uint32_t kept_for_others(const core_t *core, const fleet_t *fleet)
{
    uint32_t kept = 0;
    if (core->lent == fleet->lent)
        return kept;
    list_for_each (node, &core->fleets) {
        const fleet_t *other = fleet_at(node);
        const uint32_t stopping = other->tally.in_state[SERVER_STOPPING];
        if (other != fleet && other->lent > stopping)
            kept += other->lent - stopping;
    }
    return kept;
}

static launch_result_t find_room(core_t *core, revision_t *revision, server_record_t *record, problem_t *obstacle)
{
    const fleet_spec_t *spec = revision->spec;
    const host_spec_t *host = &core->spec;
    if (host->max_servers && core->processes + kept_for_others(core, revision->fleet) >= host->max_servers) {
        problem_set(obstacle, "the host is full: host.max_servers is %u", host->max_servers);
        return LAUNCH_NO_ROOM;
    }
    if ((host->max_starting && core->loading >= host->max_starting) || !core->effects->may_launch(core->context))
        return LAUNCH_LATER;
    if (core->effects->memory_is_short(core->context)) {
        problem_set(obstacle, "memory is short: less than host.min_free_memory (%s) is available",
                    size_format(host->min_free_memory_bytes).text);
        return LAUNCH_NO_ROOM;
    }
    if (!spec->port_count)
        return LAUNCH_DONE;
    const bool found = spec->fixed_ports ? find_fixed_ports(core, spec, record, obstacle)
                                         : find_free_ports(core, revision->fleet, spec->port_count, record, obstacle);
    return found ? LAUNCH_DONE : LAUNCH_NO_ROOM;
}

static launch_result_t try_launch(core_t *core, revision_t *revision, problem_t *obstacle)
{
    server_record_t record = {
        .revision = revision->saved.serial,
        .started_ms = core->now_ms,
        .index = fleet_lowest_free_index(revision->fleet),
    };
    const launch_result_t room = find_room(core, revision, &record, obstacle);
    if (room != LAUNCH_DONE)
        return room;
    record.serial = core->next_serial++;
    server_t *server = server_new(core, revision, &record);
    if (!server) {
        problem_set(obstacle, "cannot start a server: the supervisor is out of memory");
        return LAUNCH_LATER;
    }
    const int result = EFFECT(core, launch, server, obstacle);
    if (result < 0) {
        server_free(core, server);
        return result == -EBUSY ? LAUNCH_NO_ROOM : LAUNCH_LATER;
    }
    core->launches++;
    server_update(core, server);
    note_that(core, (note_t){.type = NOTE_SERVER_STARTED, .server = server}, "started as %s/%u, of revision %u",
              revision->fleet->saved.name, record.index, revision->saved.number);
    return LAUNCH_DONE;
}

launch_result_t fleet_launch(core_t *core, revision_t *revision, problem_t *obstacle)
{
    fleet_t *fleet = revision->fleet;
    const launch_result_t result = try_launch(core, revision, obstacle);
    if (result == LAUNCH_DONE) {
        if (fleet->lent && (revision == fleet->current || fleet->saved.stalled))
            fleet_set_lent(core, fleet, fleet->lent - 1);
        return result;
    }
    if (list_is_empty(&fleet->in_queue))
        list_append(&core->hungry, &fleet->in_queue);
    if (obstacle->text[0])
        fleet->look_again_ms = core->now_ms + LOOK_AGAIN_MS;
    return result;
}

void core_resume_launches(core_t *core)
{
    while (!list_is_empty(&core->hungry))
        fleet_touch(core, container_of(core->hungry.next, fleet_t, in_queue));
}
