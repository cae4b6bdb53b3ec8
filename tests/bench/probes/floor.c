/* The least that a supervisor can do: spawn the games, and then another for each one that exits. */
#include "support/probe.h"

#include <sys/wait.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        probe_fail("usage: floor COUNT COMMAND...");
    for (long left = probe_number(argv[1]); left > 0; left--)
        probe_spawn(argv + 2, -1);
    while (wait(NULL) > 0)
        probe_spawn(argv + 2, -1);
    return 0;
}
