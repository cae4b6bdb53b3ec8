/* Kills games under several supervisors in turn, and times each kill until the replacement runs. */
#include "support/probe.h"
#include "support/stamps.h"

#include <signal.h>

enum {
    MAX_SUPERVISORS = 8,
    SETTLE_US = 25000 /* so that one supervisor's clearing away does not fall in the next one's sample */
};

static int64_t time_replacement(const stamps_t *stamps, long victim)
{
    const pid_t pid = (pid_t)stamps_await_start(stamps, victim)->pid;
    const long successor = stamps->started;
    const int64_t began_ns = probe_now_ns();
    probe_require(kill(pid, SIGKILL) == 0, "kill a game");
    return stamps_await_start(stamps, successor)->at_ns - began_ns;
}

int main(int argc, char **argv)
{
    const int count = argc - 2;
    if (count < 1 || count > MAX_SUPERVISORS)
        probe_fail("usage: replace KILLS STAMPS...");
    const stamps_t *stamps[MAX_SUPERVISORS];
    for (int i = 0; i < count; i++)
        stamps[i] = stamps_open(argv[2 + i]);
    /* Each kill takes another game, since one that keeps dying is rightly made to wait. */
    for (long victim = 0; victim < probe_number(argv[1]); victim++) {
        for (int i = 0; i < count; i++) {
            probe_pause_us(SETTLE_US);
            probe_sample(argv[2 + i], (double)time_replacement(stamps[i], victim));
        }
    }
    return 0;
}
