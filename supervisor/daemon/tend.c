/* What has no descriptor to wait on: an exec, the end of a process group, and the death of what a server left. */
#include "daemon/parts.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    TEND_MS = 10,
    SERVERS_PER_FURTHER_MS = 200, /* a sweep lists every child, so a crowded host gathers more deaths for each */
    CLEARED_PER_TURN = 128,
    BRIDGE_PATIENCE_MS = 1000,
    STRAY_PATIENCE_MS = 10000,
};

#define process_at(node) container_of(node, process_t, in_daemon)

void tend_soon(daemon_t *daemon)
{
    if (!evtimer_pending(daemon->tend_timer, NULL))
        timer_start(daemon->tend_timer, TEND_MS + daemon->core->processes / SERVERS_PER_FURTHER_MS);
}

/* A bridge locks its cell, and ends by itself once it has written out its game's last words. */
static bool bridge_is_finishing(const process_t *process)
{
    if (!process->was_bridged)
        return false;
    object_name_t cell;
    text_copy(cell.text, sizeof cell.text, process->stored->cell);
    const int fd = open(object_path(&cell).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    const bool is_locked = flock(fd, LOCK_SH | LOCK_NB) < 0;
    close(fd);
    return is_locked;
}

/* Kills what the oldest dead servers left. True when nothing of that is alive, or it is past hope. */
static bool sweep_oldest(daemon_t *daemon, size_t *count)
{
    dead_server_t dead[CLEARED_PER_TURN];
    const int64_t waited_ms = clock_monotonic_ms() - process_at(daemon->dead.next)->died_ms;
    *count = 0;
    list_for_each (node, &daemon->dead) {
        const process_t *process = process_at(node);
        if (waited_ms < BRIDGE_PATIENCE_MS && bridge_is_finishing(process))
            return false;
        dead[(*count)++] = (dead_server_t){process->stored->id, process->pid, process->was_adopted};
        if (*count == CLEARED_PER_TURN)
            break;
    }
    const int strays = sweep_strays(daemon->sweeper, dead, *count);
    const process_t *oldest = process_at(daemon->dead.next);
    if (strays == 0 || waited_ms < STRAY_PATIENCE_MS)
        return strays == 0;
    log_warning("%s: processes that it left behind may still be running: %s", oldest->stored->id,
                strays < 0 ? strerror(-strays) : "SIGKILL has no effect on them");
    return true;
}

/* True when no dead server is left. */
bool tend_sweep(daemon_t *daemon)
{
    size_t count;
    if (!list_is_empty(&daemon->dead) && sweep_oldest(daemon, &count)) {
        list_for_each_safe (node, &daemon->dead) {
            if (!count--)
                break;
            process_clear_away(process_at(node));
        }
    }
    return list_is_empty(&daemon->dead);
}

static void tend_process(process_t *process)
{
    daemon_t *daemon = process->daemon;
    if (process->is_unheard)
        process_listen_for_exit(process);
    if (process->is_lingering) {
        if (process->server->saved.stop_step == STOP_STEP_KILLED ||
            !process_group_lives(process->pid, &process->lingerer))
            process_report_exit(process);
        return;
    }
    const spawn_state_t state = spawn_state(daemon->spawner, process->pid);
    if (state == SPAWN_PENDING || process->is_unheard)
        return;
    list_remove(&process->in_tending);
    if (process->journal_fd >= 0)
        close(process->journal_fd);
    process->journal_fd = -1;
    if (state == SPAWN_EXECUTED)
        core_executed(daemon->core, process->server, clock_monotonic_ms());
}

void tend_on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    daemon_t *daemon = context;
    list_for_each_safe (node, &daemon->tending)
        tend_process(container_of(node, process_t, in_tending));
    if (daemon->may_have_zombies)
        sweep_reap(daemon->sweeper);
    daemon->may_have_zombies = false;
    const uint32_t dead_before = daemon->dead_count;
    if (!tend_sweep(daemon) || !list_is_empty(&daemon->tending))
        tend_soon(daemon);
    if (daemon->dead_count < dead_before || (daemon->launch_awaits_sweep && !daemon->dead_count)) {
        daemon->launch_awaits_sweep = false;
        core_resume_launches(daemon->core);
    }
}
