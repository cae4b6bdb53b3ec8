/* What the admin can tell the host, a fleet or a server to do. */
#include "core/internal.h"

#include "base/duration.h"

#include <stdio.h>
#include <stdlib.h>

static deadline_owner_t owner_of(const command_t *command)
{
    if (command->target.fleet)
        return command->target.server ? DEADLINE_OF_SERVER : DEADLINE_OF_FLEET;
    return command->kind == COMMAND_STOP ? DEADLINE_OF_HOST_STOP : DEADLINE_OF_HOST;
}

/* Frees a server that has no process. */
static void hurry_server(core_t *core, server_t *server, const command_t *command)
{
    if (command->now) {
        server_stop(core, server, EXIT_CAUSE_STOPPED, "told to stop now");
    } else if (command->deadline_ms && server->state == SERVER_DRAINING) {
        const int64_t at_ms = core->now_ms + command->deadline_ms;
        if (core->stopping && sooner(at_ms, server->saved.drain_deadline_ms) != at_ms)
            return;
        server->saved.drain_deadline_ms = at_ms;
        server->saved.deadline_owner = (uint8_t)owner_of(command);
        EFFECT(core, save_server, server);
        server_update(core, server);
    }
}

static void hurry_fleet(core_t *core, fleet_t *fleet, const command_t *command)
{
    for (uint32_t index = 0; index < fleet->place_count; index++)
        if (fleet->places[index].server)
            hurry_server(core, fleet->places[index].server, command);
}

static void lift_hold(core_t *core, fleet_t *fleet, hold_record_t *hold)
{
    server_t *server = hold->index < fleet->place_count ? fleet->places[hold->index].server : NULL;
    if (server)
        server_undrain(core, server, DRAIN_COMMAND);
    *hold = fleet->holds[--fleet->saved.hold_count];
    fleet->no_free_place_below = 0;
}

static bool add_hold(core_t *core, server_t *server)
{
    fleet_t *fleet = server->fleet;
    if (fleet_find_hold(fleet, server->saved.index))
        return true;
    hold_record_t *holds = realloc(fleet->holds, (fleet->saved.hold_count + 1) * sizeof *holds);
    if (!holds)
        return false;
    fleet->holds = holds;
    holds[fleet->saved.hold_count++] = (hold_record_t){.server = server->saved.serial, .index = server->saved.index};
    fleet_save(core, fleet);
    return true;
}

static int restart_fleet(core_t *core, fleet_t *fleet, const command_t *command, problem_t *outcome)
{
    revision_t *revision = fleet_add_revision(core, fleet, fleet->spec, outcome);
    if (!revision)
        return -1;
    fleet_forgive(core, fleet);
    rollout_begin(core, fleet, revision);
    if (command->now) {
        fleet->serving = NULL;
        hurry_fleet(core, fleet, command);
    }
    return 0;
}

static void undrain_servers(core_t *core, fleet_t *fleet)
{
    for (uint32_t index = 0; index < fleet->place_count; index++)
        if (fleet->places[index].server && !fleet_find_hold(fleet, index))
            server_undrain(core, fleet->places[index].server, DRAIN_COMMAND);
}

static int change_fleet(core_t *core, fleet_t *fleet, const command_t *command, problem_t *outcome)
{
    const bool is_for_host = !command->target.fleet;
    switch (command->kind) {
    case COMMAND_STOP:
        fleet->saved.stopped |= !is_for_host;
        break;
    case COMMAND_DRAIN:
        fleet->saved.drained |= !is_for_host;
        break;
    case COMMAND_UNDRAIN:
        fleet->saved.drained &= is_for_host;
        if (!is_for_host)
            undrain_servers(core, fleet);
        break;
    case COMMAND_START:
        fleet->saved.stopped = false;
        while (fleet->saved.hold_count)
            lift_hold(core, fleet, fleet->holds);
        fleet_forgive(core, fleet);
        break;
    case COMMAND_RESTART:
        if (!fleet->saved.removed && restart_fleet(core, fleet, command, outcome) < 0)
            return -1;
        break;
    }
    fleet_save(core, fleet);
    fleet_review_drains(core, fleet);
    if (command->kind == COMMAND_STOP || command->kind == COMMAND_DRAIN)
        hurry_fleet(core, fleet, command);
    return 0;
}

static int report(problem_t *outcome, const command_t *command, const char *subject, uint32_t in_use,
                  const char *closure)
{
    static const char *const doings[] = {
        [COMMAND_STOP] = "is stopping",
        [COMMAND_START] = "is starting",
        [COMMAND_RESTART] = "is restarting",
        [COMMAND_DRAIN] = "is draining",
        [COMMAND_UNDRAIN] = "is no longer drained",
    };
    const bool opens = command->kind != COMMAND_STOP && command->kind != COMMAND_DRAIN;
    if (opens && closure)
        problem_set(outcome, "%s stays down, because %s", subject, closure);
    else if (!in_use || command->kind == COMMAND_START || command->kind == COMMAND_UNDRAIN)
        problem_set(outcome, "%s %s", subject, doings[command->kind]);
    else
        problem_set(outcome, "%s %s; waiting%s%s for %u server%s in use", subject, doings[command->kind],
                    command->deadline_ms ? " at most " : "",
                    command->deadline_ms ? duration_format(command->deadline_ms).text : "", in_use,
                    in_use == 1 ? "" : "s");
    return 0;
}

static int command_host(core_t *core, command_t command, problem_t *outcome)
{
    if (command.kind == COMMAND_STOP) {
        core->stopping = true;
        if (!command.deadline_ms)
            command.deadline_ms = core->spec.drain_timeout_ms;
    } else if (command.kind == COMMAND_DRAIN || command.kind == COMMAND_UNDRAIN) {
        core->saved.drained = command.kind == COMMAND_DRAIN;
    }
    core->effects->save_host(core->context);
    uint32_t in_use = 0;
    list_for_each (node, &core->fleets) {
        if (change_fleet(core, fleet_at(node), &command, outcome) < 0)
            return -1;
        in_use += fleet_at(node)->tally.in_state[SERVER_DRAINING];
    }
    return report(outcome, &command, "the host", in_use, core->saved.drained ? "it is drained" : NULL);
}

static int command_fleet(core_t *core, fleet_t *fleet, const command_t *command, problem_t *outcome)
{
    if (change_fleet(core, fleet, command, outcome) < 0)
        return -1;
    char subject[SPEC_NAME_SIZE + 8];
    snprintf(subject, sizeof subject, "fleet %s", fleet->saved.name);
    return report(outcome, command, subject, fleet->tally.in_state[SERVER_DRAINING], fleet_closure(core, fleet));
}

static int bring_back(core_t *core, const command_t *command, const char *subject, problem_t *outcome)
{
    fleet_t *fleet = command->target.fleet;
    server_t *server = command->target.server;
    hold_record_t *hold = fleet_find_hold(fleet, command->target.index);
    if (hold) {
        lift_hold(core, fleet, hold);
        fleet_save(core, fleet);
    } else if (server->has_exited) {
        fleet->places[server->saved.index].failures = 0;
        server_discard(core, server);
    } else {
        server_undrain(core, server, DRAIN_COMMAND);
        if (tally_leaving(&server->counted))
            return problem_set(outcome, "%s is %s: %s", subject, server_state_name(server->state), server->saved.cause);
        if (command->kind == COMMAND_START) {
            problem_set(outcome, "%s is running already", subject);
            return 0;
        }
    }
    return report(outcome, command, subject, 0, fleet_closure(core, fleet));
}

static int send_away(core_t *core, command_t command, const char *subject, problem_t *outcome)
{
    static const char *const causes[] = {[COMMAND_STOP] = "stopped on command",
                                         [COMMAND_RESTART] = "restarted on command",
                                         [COMMAND_DRAIN] = "drained on command"};
    fleet_t *fleet = command.target.fleet;
    server_t *server = command.target.server;
    if (!server) {
        problem_set(outcome, "%s is down already", subject);
        return 0;
    }
    if (fleet->spec->persistent && command.kind == COMMAND_STOP && !add_hold(core, server))
        return problem_set(outcome, "out of memory");
    if (command.kind == COMMAND_RESTART) {
        fleet->places[server->saved.index].failures = 0;
        fleet->saved.stalled = false;
        fleet_save(core, fleet);
    }
    const bool had_process = !server->has_exited;
    server_drain(core, server, DRAIN_COMMAND, causes[command.kind]);
    /* A world may never empty, so this is the command that replaces it anyway. */
    if (had_process && command.kind == COMMAND_RESTART && fleet->spec->persistent && !server_occupied_slots(server))
        server_stop(core, server, EXIT_CAUSE_STOPPED, NULL);
    if (had_process)
        hurry_server(core, server, &command);
    return report(outcome, &command, subject, had_process && server->state == SERVER_DRAINING, NULL);
}

static int command_server(core_t *core, const command_t *command, problem_t *outcome)
{
    const target_t *target = &command->target;
    char subject[SERVER_ID_SIZE];
    if (target->server && !target->server->has_exited)
        snprintf(subject, sizeof subject, "%s", target->server->id);
    else
        snprintf(subject, sizeof subject, "%s/%u", target->fleet->saved.name, target->index);
    const bool brings_back = command->kind == COMMAND_START || command->kind == COMMAND_UNDRAIN ||
                             (command->kind == COMMAND_RESTART && !target->server);
    return brings_back ? bring_back(core, command, subject, outcome) : send_away(core, *command, subject, outcome);
}

int core_command(core_t *core, const command_t *command, int64_t now_ms, problem_t *outcome)
{
    core->now_ms = now_ms;
    const target_t *target = &command->target;
    const bool opens = command->kind != COMMAND_STOP && command->kind != COMMAND_DRAIN;
    if (opens && core->stopping)
        return problem_set(outcome, "the host is stopping");
    if (!target->fleet)
        return command_host(core, *command, outcome);
    if (opens && target->fleet->saved.removed)
        return problem_set(outcome, "fleet %s was removed from the configuration", target->fleet->saved.name);
    if (target->server || target->is_hold)
        return command_server(core, command, outcome);
    return command_fleet(core, target->fleet, command, outcome);
}

void core_kill_all(core_t *core, int64_t now_ms)
{
    core->now_ms = now_ms;
    list_for_each (node, &core->fleets) {
        const fleet_t *fleet = fleet_at(node);
        for (uint32_t index = 0; index < fleet->place_count; index++) {
            server_t *server = fleet->places[index].server;
            if (server && !server->has_exited)
                server_take_stop_step(core, server, STOP_STEP_KILLED);
        }
    }
}
