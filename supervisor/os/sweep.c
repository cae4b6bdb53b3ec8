#include "os/sweep.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/files.h"
#include "os/process.h"

#define SERVER_VARIABLE "PADDOCK_SERVER="
#define ENVIRONMENT_MAX_BYTES ((size_t)256 * 1024)
#define PASSES_MAX 4

typedef struct {
    pid_t *items;
    size_t count, capacity;
} pids_t;

struct sweeper {
    sweep_is_known_t *is_known;
    void *context;
    pid_t self;
    const char *mark;
    bool needs_evidence; /* a child that we did not start may be somebody else's orphan */
};

typedef struct {
    sweeper_t *sweeper;
    const dead_server_t *dead;
    size_t dead_count;
    int alive, reaped;
} sweep_t;

static int add_pid(pids_t *pids, pid_t pid)
{
    if (pids->count == pids->capacity) {
        size_t capacity = pids->capacity ? pids->capacity * 2 : 64;
        pid_t *items = reallocarray(pids->items, capacity, sizeof *items);
        if (!items)
            return -ENOMEM;
        pids->items = items;
        pids->capacity = capacity;
    }
    pids->items[pids->count++] = pid;
    return 0;
}

static int add_unless_known(const sweeper_t *sweeper, pids_t *pids, const char *number)
{
    pid_t pid = (pid_t)strtol(number, NULL, 10);
    return pid <= 0 || pid == sweeper->self || sweeper->is_known(sweeper->context, pid) ? 0 : add_pid(pids, pid);
}

static int list_unknown_processes(const sweeper_t *sweeper, pids_t *pids)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return -errno;
    int result = 0;
    for (const struct dirent *entry = readdir(proc); entry && result == 0; entry = readdir(proc))
        result = add_unless_known(sweeper, pids, entry->d_name);
    closedir(proc);
    return result;
}

static bool is_child(pid_t pid)
{
    siginfo_t child;
    return waitid(P_PID, (id_t)pid, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* For kernels built without CONFIG_PROC_CHILDREN. */
static int search_for_unknown_children(const sweeper_t *sweeper, pids_t *pids)
{
    int result = list_unknown_processes(sweeper, pids);
    size_t kept = 0;
    for (size_t i = 0; i < pids->count; i++) {
        if (is_child(pids->items[i]))
            pids->items[kept++] = pids->items[i];
    }
    pids->count = kept;
    return result;
}

/* Orphans go to the first thread. */
static int list_unknown_children(const sweeper_t *sweeper, pids_t *pids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", sweeper->self);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? search_for_unknown_children(sweeper, pids) : -errno;
    char page[4096]; /* the kernel counts from the first child again for each read */
    setvbuf(file, page, _IOFBF, sizeof page);
    int result = 0;
    char *number = NULL;
    size_t size = 0;
    while (result == 0 && getdelim(&number, &size, ' ', file) > 0)
        result = add_unless_known(sweeper, pids, number);
    free(number);
    fclose(file);
    return result;
}

sweeper_t *sweeper_new(sweep_is_known_t *is_known, void *context, problem_t *problem)
{
    sweeper_t *sweeper = malloc(sizeof *sweeper);
    if (!sweeper || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        problem_from_errno(problem, "cannot become the reaper of what servers leave behind");
        free(sweeper);
        return NULL;
    }
    *sweeper = (sweeper_t){.is_known = is_known, .context = context, .self = getpid()};
    pids_t strangers = {0};
    int result = list_unknown_children(sweeper, &strangers);
    free(strangers.items);
    if (result < 0) {
        problem_set(problem, "cannot list processes in /proc: %s", strerror(-result));
        sweeper_free(sweeper);
        return NULL;
    }
    sweeper->needs_evidence = strangers.count > 0 || sweeper->self == 1;
    return sweeper;
}

void sweeper_set_mark(sweeper_t *sweeper, const char *setting)
{
    sweeper->mark = setting;
}

void sweeper_free(sweeper_t *sweeper)
{
    free(sweeper);
}

static bool reap(pid_t pid)
{
    return waitpid(pid, NULL, WNOHANG) == pid;
}

int sweep_reap(sweeper_t *sweeper)
{
    for (int reaped = 0;; reaped++) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0 || child.si_pid == 0 ||
            sweeper->is_known(sweeper->context, child.si_pid) || !reap(child.si_pid))
            return reaped;
    }
}

static bool is_in_dead_session(const sweep_t *sweep, pid_t session)
{
    for (size_t i = 0; i < sweep->dead_count; i++) {
        if (session > 0 && sweep->dead[i].session == session) {
            process_info_t leader = {0}; /* a live one has been given the dead server's number since */
            return process_inspect(session, &leader) < 0 || leader.is_zombie;
        }
    }
    return false;
}

static bool is_dead_server(const sweep_t *sweep, const char *id)
{
    for (size_t i = 0; i < sweep->dead_count; i++) {
        if (sweep->dead[i].id && strcmp(sweep->dead[i].id, id) == 0)
            return true;
    }
    return false;
}

static bool has_dead_environment(const sweep_t *sweep, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    char *variables = malloc(ENVIRONMENT_MAX_BYTES);
    ssize_t length = variables ? files_read_start(path, variables, ENVIRONMENT_MAX_BYTES) : 0;
    const size_t prefix = strlen(SERVER_VARIABLE);
    const char *mark = sweep->sweeper->mark;
    bool found = false, is_foreign = false;
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(variables + at) + 1) {
        const char *setting = variables + at;
        found |= strncmp(setting, SERVER_VARIABLE, prefix) == 0 && is_dead_server(sweep, setting + prefix);
        is_foreign |= mark && strncmp(setting, SWEEP_MARK, strlen(SWEEP_MARK)) == 0 && strcmp(setting, mark) != 0;
    }
    free(variables);
    return found && !is_foreign;
}

static bool is_tied_to_dead_server(const sweep_t *sweep, pid_t pid, pid_t session)
{
    return is_in_dead_session(sweep, session) || has_dead_environment(sweep, pid);
}

static bool is_in_live_session(const sweeper_t *sweeper, pid_t session)
{
    return session > 0 && sweeper->is_known(sweeper->context, session);
}

/* A child keeps its pid until we reap it, so a plain kill is safe. */
static void sweep_child(sweep_t *sweep, pid_t pid)
{
    if (reap(pid)) {
        sweep->reaped++;
        return;
    }
    pid_t session = getsid(pid);
    if (is_in_live_session(sweep->sweeper, session) ||
        (sweep->sweeper->needs_evidence && !is_tied_to_dead_server(sweep, pid, session)))
        return;
    sweep->alive += kill(pid, SIGKILL) == 0;
}

static void sweep_other(sweep_t *sweep, pid_t pid)
{
    process_info_t info = {0};
    if (process_inspect(pid, &info) < 0 || info.is_zombie || info.parent == sweep->sweeper->self ||
        is_in_live_session(sweep->sweeper, info.session) || !is_tied_to_dead_server(sweep, pid, info.session))
        return;
    int pidfd = process_adopt(pid, info.started_ns);
    if (pidfd < 0)
        return;
    sweep->alive += process_signal(pidfd, SIGKILL) == 0;
    close(pidfd);
}

static int visit_all(sweep_t *sweep, int (*list)(const sweeper_t *, pids_t *), void (*visit)(sweep_t *, pid_t))
{
    pids_t pids = {0};
    int result = list(sweep->sweeper, &pids);
    for (size_t i = 0; result == 0 && i < pids.count; i++)
        visit(sweep, pids.items[i]);
    free(pids.items);
    return result;
}

static bool any_was_adopted(const dead_server_t *dead, size_t dead_count)
{
    for (size_t i = 0; i < dead_count; i++) {
        if (dead[i].was_adopted)
            return true;
    }
    return false;
}

int sweep_strays(sweeper_t *sweeper, const dead_server_t *dead, size_t dead_count)
{
    sweep_t sweep = {.sweeper = sweeper, .dead = dead, .dead_count = dead_count};
    int result = 0;
    int passes = 0;
    do { /* a child that exited after the list was read may have left us children that are not on it */
        sweep.reaped = 0;
        result = visit_all(&sweep, list_unknown_children, sweep_child);
    } while (result == 0 && sweep.alive == 0 && sweep.reaped > 0 && ++passes < PASSES_MAX);
    if (passes == PASSES_MAX)
        sweep.alive = sweep.reaped;
    if (result == 0 && any_was_adopted(dead, dead_count))
        result = visit_all(&sweep, list_unknown_processes, sweep_other);
    return result < 0 ? result : sweep.alive;
}
