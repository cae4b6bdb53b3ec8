/* How many servers a fleet wants, and growing and shrinking to that number. */
#include "core/internal.h"

static uint32_t divide_up(uint64_t amount, uint32_t divisor)
{
    const uint64_t quotient = (amount + divisor - 1) / divisor;
    return quotient < UINT32_MAX ? (uint32_t)quotient : UINT32_MAX;
}

/* A percentage is of all slots, occupied and free, and never rounds to none. */
static uint32_t configured_standby(const fleet_t *fleet)
{
    const amount_t standby = fleet->spec->standby;
    if (!standby.percent || !standby.value)
        return standby.value;
    if (standby.value >= 100)
        return UINT32_MAX;
    const uint32_t slots = divide_up((uint64_t)fleet->tally.occupied_slots * standby.value, 100 - standby.value);
    return slots ? slots : 1;
}

static uint32_t wanted_free_slots(const core_t *core, const fleet_t *fleet)
{
    const uint32_t configured = configured_standby(fleet);
    const uint32_t hinted = fleet->saved.hint_until_ms > core->now_ms ? fleet->saved.hinted_standby : 0;
    const uint32_t standby = configured > hinted ? configured : hinted;
    return standby < UINT32_MAX - fleet->demand ? standby + fleet->demand : UINT32_MAX;
}

void core_forget_demand(core_t *core)
{
    list_for_each (node, &core->fleets) {
        if (fleet_at(node)->demand)
            fleet_touch(core, fleet_at(node));
        fleet_at(node)->demand = 0;
    }
}

void core_add_demand(core_t *core, fleet_t *fleet)
{
    if (!fleet->demand++)
        fleet_touch(core, fleet);
}

void core_hint_standby(core_t *core, fleet_t *fleet, uint32_t slots, int64_t for_ms, int64_t now_ms)
{
    core->now_ms = now_ms;
    fleet->saved.hinted_standby = slots;
    fleet->saved.hint_until_ms = now_ms + for_ms;
    fleet_save(core, fleet);
}

uint32_t fleet_compute_wanted(const core_t *core, const fleet_t *fleet)
{
    const fleet_spec_t *spec = fleet->spec;
    const tally_t *tally = &fleet->tally;
    if (core_fleet_is_closed(core, fleet))
        return 0;
    uint64_t wanted = spec->max;
    for (uint32_t i = 0; i < fleet->saved.hold_count; i++)
        wanted -= fleet->holds[i].index < spec->max;
    if (!spec->scales)
        return (uint32_t)wanted;
    const uint32_t slots = wanted_free_slots(core, fleet);
    wanted = (uint64_t)tally->in_state[SERVER_ALLOCATED] + tally->in_state[SERVER_RESERVED] +
             divide_up(slots > tally->spare_slots ? slots - tally->spare_slots : 0, spec->slots);
    return wanted < spec->max ? (uint32_t)wanted : spec->max;
}

/* What is held against `wanted`. `count` is a number of processes, so there those that are leaving count too. */
uint32_t fleet_load(const fleet_t *fleet)
{
    const bool counts_processes = !fleet->spec->scales && !fleet->spec->persistent;
    return tally_active(&fleet->tally) + (counts_processes ? tally_leaving(&fleet->tally) : 0);
}

static bool has_room(fleet_t *fleet, uint32_t extra)
{
    const fleet_spec_t *spec = fleet->spec;
    if (spec->persistent && fleet_lowest_free_index(fleet) >= spec->max)
        return false;
    if (spec->scales && tally_active(&fleet->tally) + tally_leaving(&fleet->tally) >= spec->max)
        return false;
    return fleet_load(fleet) < fleet->wanted + extra;
}

static bool take_back_surplus(core_t *core, revision_t *revision)
{
    if (!revision->tally.surplus || revision->fleet->spec->persistent)
        return false;
    list_for_each (node, &revision->servers) {
        if (server_at(node)->counted.surplus) {
            server_undrain(core, server_at(node), DRAIN_SURPLUS);
            break;
        }
    }
    return true;
}

/* Adds one active server, while the fleet's load is below `extra` more than is wanted. */
launch_result_t fleet_grow(core_t *core, revision_t *revision, uint32_t extra, problem_t *obstacle)
{
    if (take_back_surplus(core, revision))
        return LAUNCH_DONE;
    return has_room(revision->fleet, extra) ? fleet_launch(core, revision, obstacle) : LAUNCH_NO_ROOM;
}

/* In the order in which they are given up. */
typedef enum {
    WORTH_WAITING,
    WORTH_STARTING,
    WORTH_IDLE,
    WORTH_HAS_PLAYERS,
    WORTH_ALLOCATED,
    WORTH_UNTOUCHABLE,
} worth_t;

static worth_t worth_of(core_t *core, server_t *server)
{
    switch (server->state) {
    case SERVER_EXITED:
        return WORTH_WAITING;
    case SERVER_STARTING:
    case SERVER_READY:
        if (EFFECT(core, read_players, server))
            return WORTH_HAS_PLAYERS;
        return server->state == SERVER_READY ? WORTH_IDLE : WORTH_STARTING;
    case SERVER_ALLOCATED:
        return WORTH_ALLOCATED;
    default:
        return WORTH_UNTOUCHABLE;
    }
}

static uint32_t active_in_group(const fleet_t *fleet, bool outdated)
{
    const uint32_t current = tally_active(&fleet->current->tally);
    return outdated ? tally_active(&fleet->tally) - current : current;
}

static void shrink_to(core_t *core, fleet_t *fleet, bool outdated, uint32_t size, worth_t dearest)
{
    for (worth_t worth = WORTH_WAITING; worth <= dearest; worth++) {
        for (uint32_t index = fleet->place_count; index-- && active_in_group(fleet, outdated) > size;) {
            server_t *server = fleet->places[index].server;
            if (server && (server->revision != fleet->current) == outdated && worth_of(core, server) == worth)
                server_drain(core, server, DRAIN_SURPLUS, CAUSE_SURPLUS);
        }
    }
}

/* Shrinks either the current revision or all the others. Worlds are not interchangeable, and go by their index. */
void fleet_shrink(core_t *core, fleet_t *fleet, bool outdated)
{
    const fleet_spec_t *spec = fleet->spec;
    if (spec->persistent || active_in_group(fleet, outdated) <= fleet->wanted) {
        fleet->surplus_since_ms = 0;
        return;
    }
    if (active_in_group(fleet, outdated) > spec->max)
        shrink_to(core, fleet, outdated, spec->max, WORTH_ALLOCATED);
    if (!spec->scales)
        return;
    if (!fleet->surplus_since_ms)
        fleet->surplus_since_ms = core->now_ms;
    if (core->now_ms < fleet->surplus_since_ms + spec->shrink_after_ms)
        return;
    shrink_to(core, fleet, outdated, fleet->wanted, WORTH_IDLE);
    /* Those that are left have players. */
    fleet->surplus_since_ms = core->now_ms - spec->shrink_after_ms + LOOK_AGAIN_MS;
}
