/* Giving a slot to a caller, and taking it back. */
#include "core/internal.h"

#include <string.h>

static allocation_t *find_by_key(const core_t *core, const char *key)
{
    table_for_each_match (node, &core->allocations_by_key, hash_text(core->hash_seed, key)) {
        allocation_t *allocation = container_of(node, allocation_t, by_key);
        if (strcmp(allocation->key, key) == 0)
            return allocation;
    }
    return NULL;
}

/* The newest revision that has room, and its fullest server. */
static server_t *choose_server(const fleet_t *fleet)
{
    list_for_each (node, &fleet->revisions) {
        const revision_t *revision = revision_at(node);
        for (uint32_t count = 1; revision->tally.free_slots && count <= revision->spec->slots; count++)
            if (!list_is_empty(&revision->by_free_slots[count]))
                return container_of(revision->by_free_slots[count].next, server_t, in_offers);
    }
    return NULL;
}

static allocate_result_t explain_no_capacity(const core_t *core, const fleet_t *fleet, problem_t *problem)
{
    const char *name = fleet->saved.name;
    const uint32_t *in = fleet->tally.in_state;
    char trouble[300];
    core_describe_problem(fleet, trouble, sizeof trouble);
    if (core_fleet_is_closed(core, fleet))
        problem_set(problem, "fleet %s takes nothing new: %s", name, fleet_closure(core, fleet));
    else if (fleet->spec->persistent)
        problem_set(problem, "fleet %s is persistent, and so is never allocated", name);
    else
        problem_set(problem, "fleet %s has no free slot (%u allocated, %u reserved, %u starting, %u draining)%s%s",
                    name, in[SERVER_ALLOCATED], in[SERVER_RESERVED], in[SERVER_STARTING], in[SERVER_DRAINING],
                    trouble[0] ? "; " : "", trouble);
    return ALLOCATE_NO_CAPACITY;
}

/* The game has taken the slot first. Whatever it does next, the slot is not offered until the next sample. */
static void concede_slot(core_t *core, server_t *server, uint32_t slot)
{
    server_read_requests(core, server);
    if (server->slots[slot].state != SLOT_FREE || slot_move(core, server, slot, SLOT_FREE, SLOT_FREE))
        return;
    slot_set_state(server, slot, SLOT_RESERVED);
    server->must_look_again = true;
    server_update(core, server);
}

/* Claim, commit, publish, wake. NO_CAPACITY means that another server must be tried. */
static allocate_result_t allocate_on(core_t *core, server_t *server, const allocation_request_t *request,
                                     allocation_t **allocation, problem_t *problem)
{
    uint32_t slot = 0;
    while (server->slots[slot].state != SLOT_FREE)
        slot++;
    if (!slot_move(core, server, slot, SLOT_FREE, SLOT_CLAIMED)) {
        concede_slot(core, server, slot);
        return ALLOCATE_NO_CAPACITY;
    }
    *allocation = slot_record_allocation(core, server, slot, request, problem);
    if (!*allocation) {
        server_settle(core, server);
        return ALLOCATE_FAILED;
    }
    if (!slot_publish(core, *allocation, SLOT_CLAIMED)) {
        allocation_drop(core, *allocation, NULL);
        *allocation = NULL;
        slot_set_state(server, slot, SLOT_CLOSED);
        server_stop(core, server, EXIT_CAUSE_DAMAGED_CELL, CAUSE_DAMAGED);
        return ALLOCATE_NO_CAPACITY;
    }
    server_update(core, server);
    note_that(core, (note_t){.type = NOTE_ALLOCATED, .server = server, .allocation = *allocation}, "slot %u allocated",
              slot);
    return ALLOCATE_DONE;
}

static allocate_result_t repeat(allocation_t *earlier, const allocation_request_t *request, allocation_t **allocation,
                                problem_t *problem)
{
    if (earlier->saved.fingerprint != request->fingerprint) {
        problem_set(problem, "this key belongs to allocation %s, which another request made", earlier->saved.id);
        return ALLOCATE_KEY_CONFLICT;
    }
    *allocation = earlier;
    return ALLOCATE_REPEATED;
}

allocate_result_t core_allocate(core_t *core, const allocation_request_t *request, allocation_t **allocation,
                                int64_t now_ms, problem_t *problem)
{
    core->now_ms = now_ms;
    allocation_t *earlier = request->key && request->key[0] ? find_by_key(core, request->key) : NULL;
    if (earlier)
        return repeat(earlier, request, allocation, problem);
    fleet_t *fleet = core_find_fleet(core, request->fleet);
    if (!fleet) {
        problem_set(problem, "there is no fleet \"%.100s\"", request->fleet);
        return ALLOCATE_UNKNOWN_FLEET;
    }
    /* Each slot can be lost twice before the games that keep taking them are given up on. */
    for (uint32_t tries = fleet->tally.free_slots * 2 + 1; tries; tries--) {
        server_t *server = choose_server(fleet);
        if (!server)
            break;
        const allocate_result_t result = allocate_on(core, server, request, allocation, problem);
        if (result != ALLOCATE_NO_CAPACITY)
            return result;
    }
    return explain_no_capacity(core, fleet, problem);
}

static int64_t release_deadline(core_t *core, server_t *server)
{
    const int64_t limit_ms = server->fleet->spec->timeouts.release_ms;
    if (!spec_uses_cell(server->revision->spec))
        return core->now_ms;
    if (!server_has_polled(core, server) && (!limit_ms || limit_ms > FIRST_POLL_GRACE_MS))
        return core->now_ms + FIRST_POLL_GRACE_MS;
    return limit_ms ? core->now_ms + limit_ms : NEVER;
}

void core_release(core_t *core, allocation_t *allocation, int64_t now_ms)
{
    core->now_ms = now_ms;
    server_t *server = allocation->server;
    problem_t ignored;
    allocation->saved.release_deadline_ms = release_deadline(core, server);
    EFFECT(core, save_allocation, allocation, &ignored);
    allocation_hide(core, allocation);
    slot_set_state(server, allocation->saved.slot, SLOT_RELEASED);
    note_that(core, (note_t){.type = NOTE_RELEASED, .server = server, .allocation = allocation}, "slot %u released",
              allocation->saved.slot);
    server_settle(core, server);
}
