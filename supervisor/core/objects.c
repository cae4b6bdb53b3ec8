/* Makes, indexes and frees the core's objects. Nothing here has an effect. */
#include "core/internal.h"

#include <stdlib.h>
#include <string.h>

static bool reserve_deadline(core_t *core, uint32_t more_places)
{
    uint32_t owners = more_places + 1;
    list_for_each (node, &core->fleets)
        owners += fleet_at(node)->place_count + 1;
    return deadlines_reserve(&core->deadlines, owners);
}

fleet_t *fleet_new(core_t *core, const fleet_record_t *record, const fleet_spec_t *spec)
{
    fleet_t *fleet = reserve_deadline(core, 0) ? calloc(1, sizeof *fleet) : NULL;
    if (!fleet)
        return NULL;
    fleet->saved = *record;
    fleet->spec = spec;
    fleet->deadline.expire = fleet_expire;
    list_init(&fleet->revisions);
    list_init(&fleet->in_queue);
    list_append(&core->fleets, &fleet->in_host);
    table_add(&core->fleets_by_name, &fleet->by_name, hash_text(core->hash_seed, fleet->saved.name));
    return fleet;
}

void fleet_free(core_t *core, fleet_t *fleet)
{
    fleet_set_lent(core, fleet, 0);
    deadlines_set(&core->deadlines, &fleet->deadline, NEVER);
    table_remove(&core->fleets_by_name, &fleet->by_name);
    list_remove(&fleet->in_host);
    list_remove(&fleet->in_queue);
    free(fleet->places);
    free(fleet->holds);
    free(fleet);
}

revision_t *revision_new(fleet_t *fleet, const revision_record_t *record, const fleet_spec_t *spec)
{
    revision_t *revision = calloc(1, sizeof *revision + (spec->slots + 1) * sizeof(list_t));
    if (!revision)
        return NULL;
    revision->saved = *record;
    revision->fleet = fleet;
    revision->spec = spec;
    list_init(&revision->servers);
    list_init(&revision->open_matches);
    for (uint32_t count = 0; count <= spec->slots; count++)
        list_init(&revision->by_free_slots[count]);

    list_t *older = fleet->revisions.next;
    while (older != &fleet->revisions &&
           (revision_at(older) == fleet->current || revision_at(older)->saved.number > record->number))
        older = older->next;
    list_insert_after(older->previous, &revision->in_fleet);
    return revision;
}

void revision_free(revision_t *revision)
{
    list_remove(&revision->in_fleet);
    free(revision);
}

static bool make_place(core_t *core, fleet_t *fleet, uint32_t index)
{
    if (index < fleet->place_count)
        return true;
    const uint32_t count = index + index / 2 + 4;
    if (!reserve_deadline(core, count - fleet->place_count))
        return false;
    place_t *places = realloc(fleet->places, count * sizeof *places);
    if (!places)
        return false;
    memset(places + fleet->place_count, 0, (count - fleet->place_count) * sizeof *places);
    fleet->places = places;
    fleet->place_count = count;
    return true;
}

server_t *server_new(core_t *core, revision_t *revision, const server_record_t *record)
{
    fleet_t *fleet = revision->fleet;
    const fleet_spec_t *spec = revision->spec;
    if (!make_place(core, fleet, record->index) || fleet->places[record->index].server)
        return NULL;
    server_t *server = calloc(1, sizeof *server + spec->slots * sizeof(slot_t));
    if (!server)
        return NULL;
    server->saved = *record;
    server->fleet = fleet;
    server->revision = revision;
    server->deadline.expire = server_expire;
    server->slots_in_state[SLOT_FREE] = spec->slots;
    name_server(server->id, fleet->saved.name, record->serial);

    fleet->places[record->index].server = server;
    list_init(&server->in_offers);
    list_append(&revision->servers, &server->in_revision);
    table_add(&core->servers_by_id, &server->by_id, hash_text(core->hash_seed, server->id));
    for (uint32_t i = 0; i < spec->port_count; i++)
        ports_take(&core->ports, record->ports[i]);
    core->processes++;
    core->loading += !record->ready_ms;
    return server;
}

/* Gives back all that belongs to the process. Its index stays taken. */
void server_vacate(core_t *core, server_t *server)
{
    if (server->has_exited)
        return;
    server->has_exited = true;
    table_remove(&core->servers_by_id, &server->by_id);
    for (uint32_t i = 0; i < server->revision->spec->port_count; i++)
        ports_give_back(&core->ports, server->saved.ports[i]);
    core->processes--;
    core->loading -= !server->saved.ready_ms;
}

void server_free(core_t *core, server_t *server)
{
    fleet_t *fleet = server->fleet;
    for (uint32_t slot = 0; slot < server->revision->spec->slots; slot++)
        if (server->slots[slot].allocation)
            allocation_free(core, server->slots[slot].allocation);
    server_vacate(core, server);
    server_count(server, SERVER_STATE_COUNT);
    deadlines_set(&core->deadlines, &server->deadline, NEVER);
    list_remove(&server->in_revision);
    fleet->places[server->saved.index].server = NULL;
    if (server->saved.index < fleet->no_free_place_below)
        fleet->no_free_place_below = server->saved.index;
    free(server);
}

static char *append_text(char *end, const char *text, size_t length, const char **copy)
{
    if (length)
        memcpy(end, text, length);
    end[length] = '\0';
    *copy = end;
    return end + length + 1;
}

allocation_t *allocation_new(server_t *server, const allocation_record_t *record, const char *key, const char *context)
{
    const size_t seats = server->revision->spec->seats;
    allocation_t *allocation =
        malloc(sizeof *allocation + seats * sizeof(seat_t) + record->key_length + record->context_length + 2);
    if (!allocation)
        return NULL;
    *allocation = (allocation_t){.saved = *record, .server = server, .seat_deadline_ms = NEVER};
    memset(allocation->seats, 0, seats * sizeof(seat_t));
    list_init(&allocation->parties);
    list_init(&allocation->in_open_matches);
    char *end = append_text((char *)(allocation->seats + seats), key, record->key_length, &allocation->key);
    append_text(end, context, record->context_length, &allocation->context);
    return allocation;
}

void allocation_attach(core_t *core, allocation_t *allocation)
{
    server_t *server = allocation->server;
    const bool released = allocation_is_released(allocation);
    server->slots[allocation->saved.slot].allocation = allocation;
    server->slots[allocation->saved.slot].generation = allocation->saved.generation;
    slot_set_state(server, allocation->saved.slot, released ? SLOT_RELEASED : SLOT_ALLOCATED);
    if (server->saved.matches < allocation->saved.match_number)
        server->saved.matches = allocation->saved.match_number;
    if (released)
        return;
    table_add(&core->allocations_by_id, &allocation->by_id, hash_text(core->hash_seed, allocation->saved.id));
    if (allocation->key[0])
        table_add(&core->allocations_by_key, &allocation->by_key, hash_text(core->hash_seed, allocation->key));
}

void allocation_hide(core_t *core, allocation_t *allocation)
{
    table_remove(&core->allocations_by_id, &allocation->by_id);
    if (allocation->key[0])
        table_remove(&core->allocations_by_key, &allocation->by_key);
    list_for_each (node, &allocation->parties)
        table_remove(&core->parties_by_key, &party_at(node)->by_key);
    list_remove(&allocation->in_open_matches);
}

void allocation_free(core_t *core, allocation_t *allocation)
{
    allocation_hide(core, allocation);
    list_for_each_safe (node, &allocation->parties)
        party_free(core, party_at(node));
    allocation->server->slots[allocation->saved.slot].allocation = NULL;
    free(allocation);
}
