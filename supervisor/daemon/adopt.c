/* Takes over the processes that the restored servers stand for. */
#include "daemon/parts.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#include <errno.h>

#define process_at(node) container_of(node, process_t, in_daemon)

static int reopen_cell(process_t *process, problem_t *problem)
{
    cell_name_t name;
    text_copy(name.object.text, sizeof name.object.text, process->stored->cell);
    memcpy(name.wake, process->stored->wake, sizeof name.wake);
    const cell_plan_t plan = cells_plan(process->daemon, process->server);
    const int result = cell_reopen(&process->cell, &name, &plan, problem);
    return result == -ENOENT || result == -EPERM ? 0 : result; /* then it reads as damaged */
}

/* Its wrapper has died of the stop signal. A member from before that signal shows that the group is no stranger's. */
static bool is_still_saving(process_t *process, pid_t group)
{
    process_info_t member = {0};
    return process_may_linger(process) && process_group_lives(group, &process->lingerer) &&
           process_inspect(process->lingerer, &member) == 0 &&
           member.started_ns / 1000000 <= process->stored->signalled_ms;
}

static int adopt_process(process_t *process, problem_t *problem)
{
    const pid_t pid = spawn_claim_settle(&process->stored->claim);
    const int pidfd = pid ? process_adopt(pid, process->stored->claim.born_ns) : -ESRCH;
    if (pidfd >= 0) {
        process->pid = pid;
        process->pidfd = pidfd;
    } else if (pidfd != -ESRCH) {
        return problem_set(problem, "cannot adopt %s (pid %d): %s", process->server->id, pid, strerror(-pidfd));
    } else if (is_still_saving(process, pid)) {
        process->pid = pid;
        process->is_lingering = true;
    }
    return reopen_cell(process, problem);
}

/* All that can fail. No game is told anything yet. */
int adopt_processes(daemon_t *daemon, problem_t *problem)
{
    list_for_each (node, &daemon->running)
        if (adopt_process(process_at(node), problem) < 0)
            return -1;
    return 0;
}

static void take_resources_again(process_t *process)
{
    daemon_t *daemon = process->daemon;
    const server_t *server = process->server;
    const cgroup_limits_t limits = resources_cgroup_limits(server->revision->spec);
    problem_t problem;
    if (process->cpus)
        cores_retake(daemon->cores, process->cpus);
    if (process->pid && !daemon->finishes_a_stop && cgroups_prepare(daemon->cgroups, server->id, &limits, &problem) < 0)
        log_warning("%s: runs without its limits: %s", server->id, problem.text);
}

static void show_restored(daemon_t *daemon, fleet_t *fleet)
{
    show_fleet(daemon, fleet);
    list_for_each (node, &fleet->revisions)
        show_revision(daemon, container_of(node, revision_t, in_fleet));
    for (uint32_t index = 0; index < fleet->place_count; index++) {
        server_t *server = fleet->places[index].server;
        if (server)
            row_take(daemon, PADDOCK_BOARD_SERVERS, &server->attachment);
        for (uint32_t slot = 0; server && slot < server->revision->spec->slots; slot++)
            if (server->slots[slot].allocation)
                show_allocation(daemon, server->slots[slot].allocation);
    }
}

/* Picks up what the games did while nobody watched. */
void adopt_carry_on(daemon_t *daemon)
{
    list_for_each (node, &daemon->core->fleets)
        show_restored(daemon, container_of(node, fleet_t, in_host));
    const int64_t now_ms = clock_monotonic_ms();
    list_for_each_safe (node, &daemon->running) {
        process_t *process = process_at(node);
        take_resources_again(process);
        if (!process->pid) {
            process_report_exit(process);
            continue;
        }
        process_watch(process);
        cells_watch(process);
        core_adopted(daemon->core, process->server, now_ms);
    }
    cgroups_remove_unknown(daemon->cgroups, processes_has_server, daemon);
    tend_soon(daemon);
}
