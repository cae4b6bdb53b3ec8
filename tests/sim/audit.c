/* What must hold between steps: the core's sums, the ledger and the cells all tell one story. */
#include <string.h>

#include "heap.h"
#include "world.h"

static void audit_answers(world_t *world, const game_t *game)
{
    for (uint32_t i = 0; i < game->spec.slots; i++) {
        const game_slot_t *slot = &game->slots[i];
        if (!*slot->answered)
            continue;
        const allocation_t *allocation = core_find_allocation(world->core, slot->answered);
        require(world, allocation && allocation->server == game->server && allocation->saved.slot == i,
                "the allocation in slot %u of %s is lost", i, game->id);
        require(world, word_state(slot->word) == SLOT_ALLOCATED && strcmp(slot->filled, slot->answered) == 0,
                "%s does not know of its allocation in slot %u", game->id, i);
    }
}

static void audit_game(world_t *world, const game_t *game)
{
    const server_t *server = game->server;
    require(world, core_find_server(world->core, game->id) == server, "%s is unknown to the core", game->id);
    for (uint32_t i = 0; i < game->spec.port_count; i++)
        require(world, ports_is_taken(&world->core->ports, game->record.ports[i]), "%s has lost a port", game->id);
    for (uint32_t i = 0; i < game->spec.slots; i++)
        require(world, game->slots[i].is_recorded == (server->slots[i].allocation != NULL),
                "the ledger is wrong about slot %u of %s", i, game->id);
    require(world,
            game->record.drain_reasons == server->saved.drain_reasons &&
                game->record.stop_step == server->saved.stop_step && game->record.ready_ms == server->saved.ready_ms &&
                game->record.drain_deadline_ms == server->saved.drain_deadline_ms,
            "the record of %s is stale", game->id);
    if (!game->alive || game->has_scribbled || game->is_stopping)
        return;
    require(world, !game_count_slots(game, SLOT_CLAIMED), "a claim on %s is left open", game->id);
    require(world, game->told_to_drain == (game->record.drain_reasons != 0), "%s has the wrong orders", game->id);
    require(world, world->now_ms < sooner(NEVER, game->record.drain_deadline_ms), "%s outlives its drain", game->id);
    audit_answers(world, game);
    audit_seats(world, game);
}

static void count_server(tally_t *tally, const server_t *server, uint32_t free_slots)
{
    tally->in_state[server->state]++;
    tally->free_slots += free_slots;
    for (uint32_t i = 0; i < server->revision->spec->slots; i++)
        tally->occupied_slots += server->slots[i].allocation || server->slots[i].state == SLOT_SELF;
}

static void require_same(world_t *world, const tally_t *kept, const tally_t *recount, const char *fleet)
{
    require(world, memcmp(kept->in_state, recount->in_state, sizeof kept->in_state) == 0,
            "the states of %s differ from a recount", fleet);
    require(world, kept->free_slots == recount->free_slots && kept->occupied_slots == recount->occupied_slots,
            "%s counts %u free and %u occupied slots, and has %u and %u", fleet, kept->free_slots, kept->occupied_slots,
            recount->free_slots, recount->occupied_slots);
}

static uint32_t offered_slots(const server_t *server)
{
    const revision_t *revision = server->revision;
    for (uint32_t count = 1; count <= revision->spec->slots; count++)
        list_for_each (node, &revision->by_free_slots[count])
            if (node == &server->in_offers)
                return count;
    return 0;
}

static uint32_t audit_fleet(world_t *world, const fleet_t *fleet)
{
    tally_t in_fleet = {0};
    list_for_each (revision_node, &fleet->revisions) {
        const revision_t *revision = container_of(revision_node, revision_t, in_fleet);
        tally_t in_revision = {0};
        list_for_each (node, &revision->servers) {
            const server_t *server = container_of(node, server_t, in_revision);
            const uint32_t free_slots = offered_slots(server);
            count_server(&in_revision, server, free_slots);
            count_server(&in_fleet, server, free_slots);
        }
        require_same(world, &revision->tally, &in_revision, fleet->saved.name);
    }
    require_same(world, &fleet->tally, &in_fleet, fleet->saved.name);
    const saved_fleet_t *saved = fleet->attachment.data;
    require(world, memcmp(&saved->record, &fleet->saved, sizeof fleet->saved) == 0 && saved->spec == fleet->spec,
            "the record of %s is stale", fleet->saved.name);
    return tally_processes(&in_fleet);
}

void audit(world_t *world)
{
    const core_t *core = world->core;
    uint32_t games = 0, processes = 0, lent = 0;
    for_each_game(game, world)
    {
        audit_game(world, game);
        games++;
    }
    list_for_each (node, &core->fleets) {
        const fleet_t *fleet = container_of(node, fleet_t, in_host);
        processes += audit_fleet(world, fleet);
        lent += fleet->lent;
    }
    require(world, games == processes && games == core->processes, "%u processes run, and the core counts %u and %u",
            games, processes, core->processes);
    require(world, lent == core->lent, "the lent places differ from a recount");
}

void audit_nothing_is_left(world_t *world)
{
    const core_t *core = world->core;
    require(world, core_has_stopped(core) && !next_game(world, world->games), "the host does not stop");
    require(world, !core->allocations_by_id.count && !core->allocations_by_key.count && !core->loading,
            "an allocation or a start outlives its server");
    for (uint32_t port = FIRST_PORT; port < FIRST_PORT + WORLD_PORTS; port++)
        require(world, !ports_is_taken(&core->ports, (uint16_t)port), "the port %u has leaked", port);
    audit_no_party_is_left(world);
    core_free(world->core);
    require(world, heap_block_count() == 0, "%zu blocks of memory have leaked", heap_block_count());
    supervisor_kill(world);
}
