/* Keeps a worker running while the game does. It parses nothing, and the listeners stay open in it, so a call that
 * comes between two workers waits and is not refused. */
#include "bridge/bridge.h"

#include "base/clock.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    STEADY_MS = 1000, /* a worker that lasted this long is replaced at once */
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
};

/* So that a search for the game's command line finds only the game. */
static void set_title(char **argv, size_t room, const char *name)
{
    const char *server = getenv("PADDOCK_SERVER");
    memset(argv[0], 0, room);
    snprintf(argv[0], room, "%s %s", name, server ? server : "");
    prctl(PR_SET_NAME, name);
}

static bool game_has_ended(const settings_t *settings, int wait_ms)
{
    struct pollfd game = {.fd = settings->game_pidfd, .events = POLLIN};
    return poll(&game, 1, wait_ms) > 0;
}

static size_t room_for_title(char **argv)
{
    char **last = argv;
    while (last[1])
        last++;
    return (size_t)(*last + strlen(*last) + 1 - argv[0]);
}

void keeper_run(const settings_t *settings, char **argv)
{
    const size_t room = room_for_title(argv);
    setpgid(0, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    set_title(argv, room, "paddock-keeper");
    for (int pause_ms = 0; !game_has_ended(settings, pause_ms);) {
        const int64_t started_ms = clock_monotonic_ms();
        const pid_t worker = fork();
        if (worker == 0) {
            set_title(argv, room, "paddock-bridge");
            _exit(worker_run(settings));
        }
        int status = 0;
        if (worker < 0 || waitpid(worker, &status, 0) < 0)
            bridge_say("cannot run: %s", strerror(errno));
        else if (status)
            bridge_say("%s %d; starting again", WIFSIGNALED(status) ? "killed by signal" : "exited with status",
                       WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        pause_ms = clock_monotonic_ms() - started_ms >= STEADY_MS ? 0 : pause_ms * 2 + FIRST_PAUSE_MS;
        pause_ms = pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS;
    }
    _exit(0);
}
