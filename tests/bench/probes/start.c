/* Starts a supervisor of any make, times it until its games are ready, and leaves it running.
 * With a runtime directory in place of "-", its board must show them ready too. */
#include "paddock.h"

#include "support/probe.h"
#include "support/stamps.h"

#include <sys/wait.h>

static bool board_shows_ready(const char *directory, pid_t supervisor, long count)
{
    paddock_board_t board;
    if (paddock_board_open(&board, directory) < 0)
        return false;
    long ready = 0;
    paddock_board_host_t host;
    paddock_board_fleet_t fleet;
    const bool is_current = paddock_board_host(&board, &host) > 0 && (pid_t)host.pid == supervisor;
    for (uint32_t row = 0; row < paddock_board_rows(&board, PADDOCK_BOARD_FLEETS); row++)
        if (paddock_board_fleet(&board, row, &fleet) > 0)
            ready += fleet.ready;
    paddock_board_close(&board);
    return is_current && ready >= count;
}

static void keep_waiting(pid_t supervisor, int64_t since_ns, long pause_us)
{
    if (waitpid(supervisor, NULL, WNOHANG) != 0)
        probe_fail("the supervisor exited");
    probe_await(since_ns, pause_us, "the games to be ready");
}

int main(int argc, char **argv)
{
    if (argc < 5)
        probe_fail("usage: start STAMPS COUNT DIRECTORY|- COMMAND...");
    const stamps_t *stamps = stamps_open(argv[1]);
    const long count = probe_number(argv[2]);

    const int64_t began_ns = probe_now_ns();
    const pid_t supervisor = probe_spawn(argv + 4, STDERR_FILENO);
    while (stamps->started < count)
        keep_waiting(supervisor, began_ns, 2000);
    int64_t ready_ns = began_ns;
    for (long number = 0; number < count; number++) {
        const int64_t at_ns = stamps_await_start(stamps, number)->at_ns;
        ready_ns = at_ns > ready_ns ? at_ns : ready_ns;
    }
    if (strcmp(argv[3], "-") != 0) {
        while (!board_shows_ready(argv[3], supervisor, count))
            keep_waiting(supervisor, began_ns, 500);
        ready_ns = probe_now_ns();
    }
    probe_sample("pid", supervisor);
    probe_sample("ns", (double)(ready_ns - began_ns));
    return 0;
}
