/* Ending an allocation from outside. */
#include "core/internal.h"

static int64_t release_deadline(core_t *core, server_t *server)
{
    const int64_t limit_ms = server->fleet->spec->timeouts.release_ms;
    if (!spec_uses_cell(server->revision->spec))
        return core->now_ms;
    if (!server_has_polled(core, server) && (!limit_ms || limit_ms > FIRST_POLL_GRACE_MS))
        return core->now_ms + FIRST_POLL_GRACE_MS;
    return limit_ms ? core->now_ms + limit_ms : NEVER;
}

/* The game hears of it when its slots are next reconciled. */
void allocation_release(core_t *core, allocation_t *allocation, const char *why)
{
    server_t *server = allocation->server;
    allocation->saved.release_deadline_ms = release_deadline(core, server);
    allocation->saved.join_deadline_ms = 0;
    allocation_save(core, allocation);
    allocation_hide(core, allocation);
    slot_set_state(server, allocation->saved.slot, SLOT_RELEASED);
    note_that(core, (note_t){.type = NOTE_RELEASED, .server = server, .allocation = allocation}, "slot %u released%s%s",
              allocation->saved.slot, why ? ": " : "", why ? why : "");
}

void core_release(core_t *core, allocation_t *allocation, int64_t now_ms)
{
    core->now_ms = now_ms;
    server_t *server = allocation->server;
    allocation_release(core, allocation, NULL);
    server_settle(core, server);
}
