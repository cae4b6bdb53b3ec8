/* Becomes a new program in place, once that program has shown that it can read a copy of the ledger. */
#include "daemon/parts.h"

#include "base/log.h"
#include "base/text.h"
#include "os/logs.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PROBE_PATIENCE_MS = 20000
};

typedef struct upgrade {
    daemon_t *daemon;
    http_request_t *request; /* NULL once it is answered, or its caller has gone */
    char binary[PATH_MAX], output[PATH_MAX];
    struct stat checked;
    pid_t pid; /* of the probe, until it is collected */
    int pidfd;
    bool timed_out;
    struct event *exit_event;
} upgrade_t;

bool upgrade_owns(const daemon_t *daemon, pid_t pid)
{
    return daemon->upgrade && daemon->upgrade->pid == pid;
}

void upgrade_abandon(daemon_t *daemon)
{
    upgrade_t *upgrade = daemon->upgrade;
    if (!upgrade)
        return;
    if (upgrade->pid > 0)
        process_signal_group(upgrade->pid, upgrade->pidfd, SIGKILL);
    if (upgrade->exit_event)
        event_free(upgrade->exit_event);
    if (upgrade->pidfd >= 0)
        close(upgrade->pidfd);
    unlink(upgrade->output);
    ledgers_remove_spare(daemon);
    free(upgrade);
    daemon->upgrade = NULL;
}

static void refuse(daemon_t *daemon, http_request_t *request, const problem_t *problem)
{
    announce_host(daemon, "upgrade_refused", true, "staying on %s: %s", PADDOCK_RELEASE, problem->text);
    if (request)
        http_reply_error(request, 409, "refused", "staying on %s: %s", PADDOCK_RELEASE, problem->text);
    upgrade_abandon(daemon);
}

static int check_still_wanted(const upgrade_t *upgrade, problem_t *problem)
{
    struct stat now;
    if (stat(upgrade->binary, &now) < 0 || now.st_ino != upgrade->checked.st_ino ||
        memcmp(&now.st_ctim, &upgrade->checked.st_ctim, sizeof now.st_ctim) != 0)
        return problem_set(problem, "%.200s changed while it was being checked", upgrade->binary);
    return upgrade->daemon->core->stopping ? problem_set(problem, "the host is stopping") : 0;
}

static int judge_probe(upgrade_t *upgrade, pid_t pid, process_exit_t ending, problem_t *problem)
{
    char output[300];
    logs_tail(upgrade->output, 3, output, sizeof output);
    if (spawn_take_failure(upgrade->daemon->spawner, pid, problem))
        return -1;
    if (upgrade->timed_out)
        return problem_set(problem, "%.200s did not finish its check in %d s", upgrade->binary,
                           PROBE_PATIENCE_MS / 1000);
    if (ending.how != PROCESS_END_EXITED || ending.code != 0)
        return problem_set(problem, "the check of %.100s %s%s%s", upgrade->binary, process_exit_format(ending).text,
                           output[0] ? ": " : "", output);
    if (!strstr(output, PROBE_APPROVAL))
        return problem_set(problem, "%.200s is not a paddock program", upgrade->binary);
    return check_still_wanted(upgrade, problem);
}

static void go_ahead(void *context)
{
    daemon_t *daemon = context;
    if (daemon->ending == ENDING_NONE)
        daemon->ending = ENDING_UPGRADE;
}

static void on_probe_event(evutil_socket_t fd, short what, void *context)
{
    upgrade_t *upgrade = context;
    daemon_t *daemon = upgrade->daemon;
    const pid_t pid = upgrade->pid;
    process_exit_t ending;
    upgrade->timed_out |= what & EV_TIMEOUT;
    process_signal_group(pid, fd, SIGKILL);
    if (!process_collect(fd, &ending)) {
        event_add(upgrade->exit_event, NULL);
        return;
    }
    upgrade->pid = 0;
    http_request_t *request = upgrade->request;
    upgrade->request = NULL;
    problem_t problem;
    if (judge_probe(upgrade, pid, ending, &problem) < 0) {
        refuse(daemon, request, &problem);
    } else if (request) {
        http_when_sent(request, go_ahead, daemon);
        http_reply_json(request, 200,
                        json_pack("{s:s}", "message", "the new program passed its check, and takes over"));
    } else {
        go_ahead(daemon);
    }
}

static int start_probe(upgrade_t *upgrade, problem_t *problem)
{
    daemon_t *daemon = upgrade->daemon;
    if (upgrade->binary[0] != '/')
        return problem_set(problem, "the path of the new program must be absolute");
    if (stat(upgrade->binary, &upgrade->checked) < 0)
        return problem_from_errno(problem, "cannot use %.300s", upgrade->binary);
    if (path_in_runtime_dir(daemon, "upgrade.log", upgrade->output, problem) < 0 ||
        ledgers_make_spare_copy(daemon, problem) < 0)
        return -1;
    unlink(upgrade->output);
    daemon->probe_claim = spawn_claim_new();
    const spawn_plan_t plan = {
        .program = upgrade->binary,
        .arguments = (const char *const[]){upgrade->binary, "probe", "-c", daemon->options.config_path, "--dir",
                                           runtime_dir_path(daemon->dir), NULL},
        .environment = (const char *const *)environ,
        .log_path = upgrade->output,
        .claim = &daemon->probe_claim,
        .token = daemon->probe_claim.word,
    };
    upgrade->pid = spawn_start(daemon->spawner, &plan, &upgrade->pidfd, problem);
    if (upgrade->pid < 0)
        return -1;
    upgrade->exit_event = event_new(daemon->base, upgrade->pidfd, EV_READ, on_probe_event, upgrade);
    if (!upgrade->exit_event)
        return problem_set(problem, "out of memory");
    timer_start(upgrade->exit_event, PROBE_PATIENCE_MS);
    return 0;
}

static void on_caller_gone(void *context)
{
    upgrade_t *upgrade = context;
    upgrade->request = NULL;
}

void upgrade_request(void *context, http_request_t *request, const char *binary)
{
    daemon_t *daemon = context;
    if (daemon->upgrade || daemon->core->stopping) {
        http_reply_error(request, 409, "refused", daemon->upgrade ? "an upgrade is under way" : "the host is stopping");
        return;
    }
    problem_t problem = {"out of memory"};
    upgrade_t *upgrade = daemon->upgrade = malloc(sizeof *upgrade);
    if (upgrade) {
        *upgrade = (upgrade_t){.daemon = daemon, .request = request, .pidfd = -1};
        text_copy(upgrade->binary, sizeof upgrade->binary, binary ? binary : daemon->program);
    }
    if (!upgrade || start_probe(upgrade, &problem) < 0)
        refuse(daemon, request, &problem);
    else
        http_defer(request, on_caller_gone, upgrade);
}

void upgrade_execute(daemon_t *daemon)
{
    char binary[PATH_MAX];
    text_copy(binary, sizeof binary, daemon->upgrade->binary);
    daemon->ending = ENDING_NONE;
    problem_t problem;
    if (check_still_wanted(daemon->upgrade, &problem) < 0) { /* the answer may have been slow to leave */
        refuse(daemon, NULL, &problem);
        return;
    }
    upgrade_abandon(daemon);
    announce_host(daemon, "upgrading", false, "handing over to %s", binary);
    notify_reloading(daemon->notifier);
    notify_watchdog(daemon->notifier);
    log_drain(LOG_DRAIN_MS);

    if (runtime_dir_keep_across_exec(daemon->dir, true, &problem) == 0) {
        char *name = daemon->options.argv[0];
        daemon->options.argv[0] = binary;
        process_restore_open_files(daemon->open_files_before);
        execve(binary, daemon->options.argv, environ);
        problem_from_errno(&problem, "cannot execute %.300s", binary);
        daemon->options.argv[0] = name;
        process_raise_open_files(&daemon->open_files_before);
    }
    refuse(daemon, NULL, &problem);
    runtime_dir_keep_across_exec(daemon->dir, false, &problem);
    notify_ready(daemon->notifier);
}
