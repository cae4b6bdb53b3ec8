/* Runs the admin's command, with the game's user, folder and environment. It passes by exiting with 0. */
#include "bridge/probe.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    TIMEOUT_MS = 10000,
};

_Noreturn static void become_command(const check_t *check)
{
    size_t count = 0;
    while (check_option(check, "command", count))
        count++;
    char **words = calloc(count + 1, sizeof *words);
    for (size_t i = 0; words && i < count; i++)
        words[i] = (char *)check_option(check, "command", i);

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    unsetenv("PADDOCK_CELL_FD");
    const int nothing = open("/dev/null", O_RDWR);
    if (words && words[0] && nothing >= 0) {
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(nothing, fd);
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
        execv(words[0], words);
    }
    _exit(BRIDGE_CANNOT_EXECUTE);
}

/* Ends whatever is left of it, and returns its wait status. */
static int collect(pid_t child)
{
    int status = 0;
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return status;
}

static void begin(probe_t *probe)
{
    probe->child = fork();
    if (probe->child == 0)
        become_command(probe->check);
    probe->fd = probe->child > 0 ? (int)syscall(SYS_pidfd_open, probe->child, 0) : -1;
    if (probe->fd >= 0) {
        probe_await(probe, EV_READ);
        return;
    }
    const int cause = errno;
    if (probe->child > 0)
        collect(probe->child);
    probe_fail(probe, "%s", strerror(cause));
}

static void resume(probe_t *probe, bool timed_out)
{
    const int status = collect(probe->child);
    if (timed_out)
        probe_fail(probe, "timed out");
    else if (WIFSIGNALED(status))
        probe_fail(probe, "killed by signal %d", WTERMSIG(status));
    else if (WEXITSTATUS(status))
        probe_fail(probe, "exit status %d", WEXITSTATUS(status));
    else
        probe_pass(probe);
}

const probe_kind_t probe_command = {.name = "command", .timeout_ms = TIMEOUT_MS, .begin = begin, .resume = resume};
