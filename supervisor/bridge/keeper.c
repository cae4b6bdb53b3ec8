/* Keeps a worker running while the game does. It parses nothing. The listeners and the terminal stay open in it, so a
 * call that comes between two workers waits and is not refused, and the game's output goes on. */
#include "bridge/bridge.h"

#include "base/clock.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    STEADY_MS = 1000, /* a worker that lasted this long is replaced at once */
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
    NO_LIMIT = -1,
};

typedef struct {
    settings_t *settings;
    char *title;
    size_t title_room;
} keeper_t;

/* So that a search for the game's command line finds only the game. */
static void set_title(const keeper_t *keeper, const char *name)
{
    const char *server = getenv("PADDOCK_SERVER");
    memset(keeper->title, 0, keeper->title_room);
    snprintf(keeper->title, keeper->title_room, "%s %s", name, server ? server : "");
    prctl(PR_SET_NAME, name);
}

static size_t room_for_title(char **argv)
{
    char **last = argv;
    while (last[1])
        last++;
    return (size_t)(*last + strlen(*last) + 1 - argv[0]);
}

/* Serves the terminal until the process has ended, which gives true, or the time is up. */
static bool await_end(const keeper_t *keeper, int pidfd, int limit_ms)
{
    terminal_t *terminal = &keeper->settings->terminal;
    const int64_t deadline_ms = clock_monotonic_ms() + limit_ms;
    for (int64_t left_ms = limit_ms; limit_ms == NO_LIMIT || left_ms >= 0;) {
        struct pollfd watches[1 + TERMINAL_WATCHES] = {{.fd = pidfd, .events = POLLIN}};
        terminal_watch(terminal, watches + 1);
        if (poll(watches, 1 + TERMINAL_WATCHES, limit_ms == NO_LIMIT ? -1 : (int)left_ms) == 0)
            break;
        terminal_relay(terminal, watches + 1);
        if (watches[0].revents)
            return true;
        left_ms = deadline_ms - clock_monotonic_ms();
    }
    return false;
}

static void run_worker(const keeper_t *keeper)
{
    const pid_t worker = fork();
    if (worker == 0) {
        set_title(keeper, "paddock-bridge");
        _exit(worker_run(keeper->settings));
    }
    const int pidfd = worker < 0 ? -1 : (int)syscall(SYS_pidfd_open, worker, 0);
    if (pidfd >= 0) {
        await_end(keeper, pidfd, NO_LIMIT);
        close(pidfd);
    }
    int status = 0;
    if (worker < 0 || waitpid(worker, &status, 0) < 0)
        bridge_say("cannot run: %s", strerror(errno));
    else if (status)
        bridge_say("%s %d; starting again", WIFSIGNALED(status) ? "killed by signal" : "exited with status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

static void keep_workers(const keeper_t *keeper)
{
    for (int pause_ms = 0; !await_end(keeper, keeper->settings->game_pidfd, pause_ms);) {
        const int64_t started_ms = clock_monotonic_ms();
        run_worker(keeper);
        pause_ms = clock_monotonic_ms() - started_ms >= STEADY_MS ? 0 : pause_ms * 2 + FIRST_PAUSE_MS;
        pause_ms = pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS;
    }
}

void keeper_run(settings_t *settings, char **argv, int exec_failure)
{
    const keeper_t keeper = {settings, argv[0], room_for_title(argv)};
    setpgid(0, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    set_title(&keeper, "paddock-keeper");
    char byte;
    const bool game_runs = read(exec_failure, &byte, 1) == 0;
    close(exec_failure);
    if (game_runs)
        keep_workers(&keeper);
    terminal_flush(&settings->terminal);
    _exit(0);
}
