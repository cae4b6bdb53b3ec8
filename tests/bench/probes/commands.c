/* Times two commands in turn, from start to exit, with their output thrown away. */
#include "support/probe.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

static double time_command(char *const command[], int output)
{
    int status;
    const int64_t began_ns = probe_now_ns();
    if (waitpid(probe_spawn(command, output), &status, 0) < 0 || status != 0)
        probe_fail("%s failed", command[0]);
    return (double)(probe_now_ns() - began_ns);
}

int main(int argc, char **argv)
{
    int divide = 3;
    while (divide < argc && strcmp(argv[divide], "--") != 0)
        divide++;
    if (divide + 1 >= argc)
        probe_fail("usage: commands RUNS COMMAND... -- COMMAND...");
    argv[divide] = NULL;
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    probe_require(nowhere >= 0, "open /dev/null");
    for (long left = probe_number(argv[1]); left > 0; left--) {
        probe_sample("first", time_command(argv + 2, nowhere));
        probe_sample("second", time_command(argv + divide + 1, nowhere));
    }
    return 0;
}
