/* Ready, drain and the stop ladder. Each is committed before the game can hear of it. */
#include "core/internal.h"

#include "base/duration.h"
#include "base/text.h"

#include <signal.h>

/* Every slot is closed by now, so the game cannot take one between this look and the stop. */
static bool is_empty(core_t *core, server_t *server)
{
    return server->slots_in_state[SLOT_CLOSED] == server->revision->spec->slots &&
           EFFECT(core, read_players, server) == 0;
}

/* Brings the cell and the server into agreement, and draws the conclusions. */
void server_settle(core_t *core, server_t *server)
{
    if (!slots_reconcile(core, server))
        server_stop(core, server, EXIT_CAUSE_DAMAGED_CELL, CAUSE_DAMAGED);
    if (server_occupied_slots(server) || server->slots_in_state[SLOT_RESERVED])
        server_become_ready(core, server);
    if (!server_matches_left(server) && server_occupied_slots(server) < server->revision->spec->slots)
        server_mark_draining(core, server, DRAIN_SPENT,
                             server->fleet->spec->reuse ? "it has had max_matches" : "its match is over");
    if (server->saved.drain_reasons && !server->saved.stop_step && is_empty(core, server))
        server_stop(core, server, EXIT_CAUSE_STOPPED, NULL);
    server_update(core, server);
}

void server_become_ready(core_t *core, server_t *server)
{
    if (server->saved.ready_ms || server->saved.stop_step)
        return;
    server->saved.ready_ms = core->now_ms;
    server->silent_ms = 0;
    core->loading--;
    EFFECT(core, save_server, server);
    note_that(core, (note_t){.type = NOTE_SERVER_READY, .server = server}, "ready after %s",
              duration_format(core->now_ms - server->saved.started_ms).text);
    if (core->spec.max_starting)
        core_resume_launches(core);
}

void server_mark_draining(core_t *core, server_t *server, drain_reason_t reason, const char *cause)
{
    if (server->saved.stop_step || server->saved.drain_reasons & reason)
        return;
    /* The cause that stays is one that cannot be taken back. */
    if (!(server->saved.drain_reasons & (DRAIN_SPENT | DRAIN_SHUTDOWN)))
        text_copy(server->saved.cause, sizeof server->saved.cause, cause);
    server->saved.drain_reasons |= (uint8_t)reason;
    EFFECT(core, save_server, server);
}

/* Frees a server that has no process. */
void server_drain(core_t *core, server_t *server, drain_reason_t reason, const char *cause)
{
    if (server->has_exited) {
        server_discard(core, server);
        return;
    }
    server_mark_draining(core, server, reason, cause);
    server_settle(core, server);
}

static const char *remaining_cause(const server_record_t *saved)
{
    if (saved->drain_reasons & (DRAIN_SPENT | DRAIN_SHUTDOWN))
        return NULL;
    if (saved->drain_reasons & (DRAIN_COMMAND | DRAIN_CLOSED))
        return "on command";
    if (saved->drain_reasons & DRAIN_OUTDATED)
        return CAUSE_OUTDATED;
    return saved->drain_reasons ? CAUSE_SURPLUS : "";
}

void server_undrain(core_t *core, server_t *server, unsigned reasons)
{
    server_record_t *saved = &server->saved;
    if (server->has_exited || saved->stop_step || !(saved->drain_reasons & reasons))
        return;
    saved->drain_reasons &= (uint8_t)~reasons;
    server_review_deadline(core, server);
    const char *cause = remaining_cause(saved);
    if (cause)
        text_copy(saved->cause, sizeof saved->cause, cause);
    EFFECT(core, save_server, server);
    server_settle(core, server);
}

static bool is_unresponsive(exit_cause_t cause)
{
    return cause == EXIT_CAUSE_HUNG || cause == EXIT_CAUSE_DAMAGED_CELL;
}

void server_take_stop_step(core_t *core, server_t *server, stop_step_t step)
{
    const fleet_spec_t *spec = server->fleet->spec;
    int64_t wait_ms = spec->timeouts.stop_ms;
    if (is_unresponsive(server->saved.stop_cause) && (!wait_ms || wait_ms > FAULTY_STOP_MS))
        wait_ms = FAULTY_STOP_MS;
    server->saved.stop_step = (uint8_t)step;
    server->saved.stop_deadline_ms = step != STOP_STEP_KILLED && wait_ms ? core->now_ms + wait_ms : 0;
    server->saved.stop_step_in_doubt = step == STOP_STEP_SIGNALLED || (step == STOP_STEP_ASKED && spec->stop_command);
    EFFECT(core, save_server, server);
    server_update(core, server);
    if (step != STOP_STEP_ASKED)
        EFFECT(core, signal, server, step == STOP_STEP_KILLED ? SIGKILL : spec->stop_signal);
    else if (spec->stop_command)
        EFFECT(core, console, server, spec->stop_command);
    if (server->saved.stop_step_in_doubt) {
        server->saved.stop_step_in_doubt = false;
        EFFECT(core, save_server, server);
    }
}

/* A step that a crash left in doubt is repeated, but only when its time is up: the game may have had it, and to some
 * games a second signal means "do not save". */
void server_take_next_stop_step(core_t *core, server_t *server)
{
    const server_record_t *saved = &server->saved;
    server_take_stop_step(core, server, (stop_step_t)(saved->stop_step + !saved->stop_step_in_doubt));
}

/* Agones's games, and those with no SDK, expect a signal. A GSDK game that is not ready may never ask for news. */
static bool hears_stop_event(core_t *core, server_t *server)
{
    const sdk_kind_t sdk = server->revision->spec->sdk;
    return (sdk == SDK_PADDOCK || (sdk == SDK_GSDK && server->saved.ready_ms)) && server_has_polled(core, server);
}

/* `words` of NULL keep the cause of the drain. Frees a server that has no process. */
void server_stop(core_t *core, server_t *server, exit_cause_t cause, const char *words)
{
    if (server->has_exited) {
        server_discard(core, server);
        return;
    }
    if (server->saved.stop_step)
        return;
    server->saved.stop_cause = (uint8_t)cause;
    if (words)
        text_copy(server->saved.cause, sizeof server->saved.cause, words);
    const bool would_listen =
        cause == EXIT_CAUSE_STOPPED && (server->fleet->spec->stop_command || hears_stop_event(core, server));
    server_take_stop_step(core, server, would_listen ? STOP_STEP_ASKED : STOP_STEP_SIGNALLED);
}
