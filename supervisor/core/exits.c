/* What an exit means, and backing off from those that repeat. */
#include "core/internal.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static int64_t back_off_ms(core_t *core, uint32_t failures)
{
    if (failures < 2)
        return 0;
    const int64_t doubled_ms = (int64_t)FIRST_BACK_OFF_MS << (failures < 20 ? failures - 2 : 18);
    const int64_t delay_ms = doubled_ms < MAX_BACK_OFF_MS ? doubled_ms : MAX_BACK_OFF_MS;
    return delay_ms - (int64_t)(core->effects->random(core->context) % (uint64_t)(delay_ms / 4));
}

static int64_t time_ready(const core_t *core, const server_t *server)
{
    return server->saved.ready_ms ? core->now_ms - server->saved.ready_ms : 0;
}

static bool was_ready(core_t *core, server_t *server)
{
    return server->saved.ready_ms || EFFECT(core, read_requests, server).ready;
}

static void describe_exit(core_t *core, server_t *server, const char *words, char *text, size_t size)
{
    const server_record_t *saved = &server->saved;
    const char *stage = "";
    if (server_occupied_slots(server))
        stage = " while allocated";
    else if (!saved->stop_step && !was_ready(core, server))
        stage = " before it was ready";
    if (saved->stop_step)
        snprintf(text, size, "%s%s, on being stopped: %s%s", words, stage, saved->cause,
                 saved->stop_step == STOP_STEP_KILLED ? " (it did not stop in time)" : "");
    else
        snprintf(text, size, "%s%s", words, stage);
}

/* A clean exit that comes too soon must back off too, or it would spin. */
static bool counts_against_place(core_t *core, server_t *server, exit_cause_t cause)
{
    const bool played =
        server->saved.finished_a_match || (cause == EXIT_CAUSE_FINISHED && server_occupied_slots(server));
    const bool earned = played || time_ready(core, server) >= HEALTHY_MS;
    if (earned)
        server->fleet->places[server->saved.index].failures = 0;
    if (played)
        rollout_prove(core, server->revision);
    if (server->saved.drain_reasons & ~DRAIN_SHUTDOWN)
        return false;
    if (cause == EXIT_CAUSE_STOPPED)
        return !earned && server->saved.drain_reasons;
    return cause >= EXIT_CAUSE_CRASHED || (cause == EXIT_CAUSE_FINISHED && !earned);
}

static void record_failure(core_t *core, server_t *server, const char *text, bool of_new_revision)
{
    fleet_t *fleet = server->fleet;
    if (fleet->failure.of_new_revision && !of_new_revision)
        return;
    const int64_t lasted_ms = time_ready(core, server);
    text_copy(fleet->failure.text, sizeof fleet->failure.text, text);
    text_copy(fleet->failure.server, sizeof fleet->failure.server, server->id);
    fleet->failure.count = fleet->places[server->saved.index].failures;
    fleet->failure.of_new_revision = of_new_revision;
    fleet->failure.lasted_ms = fleet->failure.count > 1 && lasted_ms < HEALTHY_MS ? lasted_ms : 0;
    fleet->failure.retry_at_ms = server->retry_at_ms;
    fleet->failure.review_at_ms = of_new_revision ? 0 : core->now_ms + PROOF_MS;
}

static void end_allocations(core_t *core, server_t *server)
{
    for (uint32_t slot = 0; slot < server->revision->spec->slots; slot++) {
        if (server->slots[slot].allocation)
            allocation_drop(core, server->slots[slot].allocation, "its server exited");
        slot_set_state(server, slot, SLOT_CLOSED);
    }
}

void core_exited(core_t *core, server_t *server, exit_cause_t cause, const char *words, int64_t now_ms)
{
    core->now_ms = now_ms;
    fleet_t *fleet = server->fleet;
    place_t *place = &fleet->places[server->saved.index];
    if (server->saved.stop_step)
        cause = (exit_cause_t)server->saved.stop_cause;
    char text[400];
    describe_exit(core, server, words, text, sizeof text);

    const bool counts = counts_against_place(core, server, cause);
    const bool fails_trial = counts && fleet_is_on_trial(fleet) && server->revision == fleet->current;
    const bool stalls = fails_trial && !fleet->failure.of_new_revision;
    place->failures += counts;
    server->retry_at_ms = now_ms + (counts ? back_off_ms(core, place->failures) : 0);
    const bool repeats = counts && place->failures > 1;
    const bool is_trouble = cause >= EXIT_CAUSE_CRASHED || fails_trial || repeats;
    /* One failure of a server that had been working is news, but leaves nothing wrong with the fleet. */
    if (fails_trial || repeats || (counts && is_trouble && !was_ready(core, server)))
        record_failure(core, server, text, fails_trial);

    end_allocations(core, server);
    note_that(core, (note_t){NOTE_SERVER_EXITED, is_trouble, cause, .server = server}, "%s", text);
    if (stalls)
        rollout_note_stall(core, fleet, text);
    EFFECT(core, forget_server, server);
    server_vacate(core, server);
    server_update(core, server);
    if (fails_trial && rollout_stall_if_lent(core, fleet)) {
        place->failures = 0;
        fleet->failure.retry_at_ms = 0;
        server->retry_at_ms = now_ms;
    }
    if (server->retry_at_ms == now_ms)
        server_discard(core, server);
    core_resume_launches(core);
}

void fleet_clear_failure(fleet_t *fleet)
{
    memset(&fleet->failure, 0, sizeof fleet->failure);
}

/* The admin may have mended something, so everything is tried again at once. */
void fleet_forgive(core_t *core, fleet_t *fleet)
{
    for (uint32_t index = 0; index < fleet->place_count; index++) {
        place_t *place = &fleet->places[index];
        place->failures = 0;
        if (place->server && place->server->has_exited)
            server_discard(core, place->server);
    }
    fleet_clear_failure(fleet);
    fleet->saved.stalled = false;
    fleet_set_lent(core, fleet, 0);
}

/* A failure is shown until the successors of all that failed have done better. */
void fleet_review_failure(core_t *core, fleet_t *fleet)
{
    if (!fleet->failure.review_at_ms || core->now_ms < fleet->failure.review_at_ms)
        return;
    for (uint32_t index = 0; index < fleet->place_count; index++) {
        const server_t *server = fleet->places[index].server;
        if (fleet->places[index].failures && server &&
            (server->state >= SERVER_STOPPING || time_ready(core, server) < fleet->failure.lasted_ms + PROOF_MS)) {
            fleet->failure.review_at_ms = core->now_ms + LOOK_AGAIN_MS;
            return;
        }
    }
    fleet_clear_failure(fleet);
}
