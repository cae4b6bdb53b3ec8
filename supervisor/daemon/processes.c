/* A server's process, from its start until nothing is left of it. */
#include "daemon/parts.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/text.h"
#include "os/logs.h"
#include "os/program.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum {
    STATUS_PATIENCE_MS = 5,
    REST_PER_STATUS_WAIT = 10,
};

/* `server` is NULL for what a dead server left to an earlier supervisor. */
process_t *process_new(daemon_t *daemon, server_t *server)
{
    process_t *process = calloc(1, sizeof *process);
    if (!process)
        return NULL;
    process->daemon = daemon;
    process->server = server;
    process->pidfd = process->watch = process->journal_fd = -1;
    list_init(&process->in_tending);
    list_append(server ? &daemon->running : &daemon->dead, &process->in_daemon);
    daemon->dead_count += !server;
    if (server)
        server->attachment.data = process;
    return process;
}

static exit_cause_t explain_exit(process_t *process, problem_t *words)
{
    daemon_t *daemon = process->daemon;
    const server_t *server = process->server;
    const process_exit_t ending = process->ending;
    problem_t cause;
    if (!process->was_adopted && spawn_take_failure(daemon->spawner, process->pid, &cause)) {
        ((fleet_extra_t *)server->fleet->attachment.data)->has_log_folder = false; /* it may have been removed */
        problem_set(words, "failed (%.300s)", cause.text);
        return EXIT_CAUSE_CRASHED;
    }
    const bool was_clean = ending.how == PROCESS_END_EXITED && ending.code == 0;
    if (!was_clean && cgroups_was_killed_for_memory(daemon->cgroups, server->id)) {
        const uint64_t limit = server->revision->spec->resources.memory_bytes;
        problem_set(words, "was killed for being out of memory (%s%s)",
                    limit ? "its limit is " : "the host had none left", limit ? size_format(limit).text : "");
        return EXIT_CAUSE_OUT_OF_MEMORY;
    }
    const char *program = server->revision->spec->program;
    if (!was_clean && !server->saved.ready_ms && !server->saved.stop_step && program_is_cut_short(program))
        problem_set(words, "%s (%.200s is cut short; is it still being copied?)", process_exit_format(ending).text,
                    program);
    else
        problem_set(words, "%s", process_exit_format(ending).text);
    if (ending.how == PROCESS_END_UNKNOWN)
        return EXIT_CAUSE_UNKNOWN;
    return was_clean ? EXIT_CAUSE_FINISHED : EXIT_CAUSE_CRASHED;
}

void process_report_exit(process_t *process)
{
    problem_t words;
    const exit_cause_t cause = explain_exit(process, &words);
    core_exited(process->daemon->core, process->server, cause, words.text, clock_monotonic_ms());
}

/* A wrapper script dies of the stop signal at once, while the game behind it may still be saving. */
bool process_may_linger(const process_t *process)
{
    const server_record_t *saved = &process->server->saved;
    return saved->stop_step == STOP_STEP_SIGNALLED && saved->stop_cause == EXIT_CAUSE_STOPPED;
}

static void keep_tending(process_t *process)
{
    list_remove(&process->in_tending);
    list_append(&process->daemon->tending, &process->in_tending);
    tend_soon(process->daemon);
}

/* An adopted game's exit reaches us and its new parent at once. Waiting in the loop would leave a dead server on
 * offer, so this blocks, but for a tenth of the time at most. */
static void await_status(process_t *process)
{
    daemon_t *daemon = process->daemon;
    const int64_t began_us = clock_monotonic_us();
    if (began_us < daemon->next_status_wait_us)
        return;
    process_await_status(process->pidfd, STATUS_PATIENCE_MS, &process->ending);
    daemon->next_status_wait_us = began_us + (clock_monotonic_us() - began_us) * REST_PER_STATUS_WAIT;
}

static void on_exit_event(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    process_t *process = context;
    const bool lingers = process_may_linger(process);
    if (!lingers)
        process_signal_group(process->pid, fd, SIGKILL);
    if (!process_collect(fd, &process->ending)) {
        event_add(&process->exit_event, NULL);
        return;
    }
    if (process->ending.how == PROCESS_END_UNKNOWN)
        await_status(process);
    if (lingers && process_group_lives(process->pid, &process->lingerer)) {
        process->is_lingering = true;
        keep_tending(process);
    } else {
        process_report_exit(process);
    }
}

void process_listen_for_exit(process_t *process)
{
    process->is_unheard = event_add(&process->exit_event, NULL) < 0;
    if (process->is_unheard)
        keep_tending(process);
}

void process_watch(process_t *process)
{
    daemon_t *daemon = process->daemon;
    const server_t *server = process->server;
    table_add(&daemon->by_pid, &process->by_pid, hash_number((uint64_t)process->pid));
    if (process->is_lingering) {
        keep_tending(process);
    } else {
        event_assign(&process->exit_event, daemon->base, process->pidfd, EV_READ, on_exit_event, process);
        process_listen_for_exit(process);
    }
    if (!server->revision->spec->log_to_journal)
        log_limits_watch(daemon->log_limits, server->fleet->saved.name, server->id, clock_monotonic_ms());
}

static void part_from_server(process_t *process)
{
    daemon_t *daemon = process->daemon;
    list_remove(&process->in_tending);
    table_remove(&daemon->by_pid, &process->by_pid);
    if (process->cpus)
        cores_give_back(daemon->cores, process->cpus);
    free(process->cpus);
    process->cpus = NULL;
}

/* The clearing away comes later, so that it does not delay the replacement. */
void process_bury(process_t *process)
{
    daemon_t *daemon = process->daemon;
    part_from_server(process);
    process->was_bridged = process->server->revision->spec->bridged;
    process->server = NULL;
    process->died_ms = clock_monotonic_ms();
    list_remove(&process->in_daemon);
    list_append(&daemon->dead, &process->in_daemon);
    daemon->dead_count++;
    daemon->may_have_zombies = true; /* this one may have stood in front of them */
    tend_soon(daemon);
}

/* Removes all that was made for it, and last of all the record of those things. */
void process_clear_away(process_t *process)
{
    daemon_t *daemon = process->daemon;
    part_from_server(process);
    cells_unwatch(process);
    if (process->stored) {
        object_name_t cell;
        char console[PATH_MAX];
        problem_t ignored;
        text_copy(cell.text, sizeof cell.text, process->stored->cell);
        object_unlink(&cell);
        if (path_of_console(daemon, process->stored->id, console, &ignored) == 0)
            unlink(console);
        cgroups_remove(daemon->cgroups, process->stored->id);
        ledger_drop(daemon->ledger, &process->record);
    }
    process_free(process);
}

void process_free(process_t *process)
{
    process->daemon->dead_count -= !process->server;
    if (event_initialized(&process->exit_event))
        event_del(&process->exit_event);
    if (process->pidfd >= 0)
        close(process->pidfd);
    if (process->journal_fd >= 0)
        close(process->journal_fd);
    cell_close(&process->cell);
    list_remove(&process->in_daemon);
    free(process->cpus);
    free(process);
}

void processes_signal(void *context, server_t *server, int signal_number)
{
    (void)context;
    process_t *process = process_of(server);
    int result = 0;
    if (process->is_lingering) { /* a group's number is not reused while it has members */
        if (process_group_lives(process->pid, &process->lingerer) && kill(-process->pid, signal_number) < 0)
            result = -errno;
    } else if (process->pidfd >= 0) {
        if (process_signal(process->pidfd, 0) == 0)
            process->stored->signalled_ms = clock_boot_ms();
        result = process_signal_group(process->pid, process->pidfd, signal_number);
    }
    if (result < 0 && result != -ESRCH)
        log_error("%s: cannot send signal %d: %s", server->id, signal_number, strerror(-result));
}

int processes_console(void *context, server_t *server, const char *line, problem_t *problem)
{
    char console[PATH_MAX];
    if (path_of_console(context, server->id, console, problem) < 0)
        return -1;
    return logs_write_console(console, line, problem);
}

bool processes_is_known(void *context, pid_t pid)
{
    const daemon_t *daemon = context;
    return table_first(&daemon->by_pid, hash_number((uint64_t)pid)) || upgrade_owns(daemon, pid);
}

bool processes_has_server(void *context, const char *id)
{
    return core_find_server(((const daemon_t *)context)->core, id) != NULL;
}
