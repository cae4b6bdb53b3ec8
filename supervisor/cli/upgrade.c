/* `paddock upgrade`: asks for the upgrade, and waits for the successor. */
#include "base/clock.h"
#include "base/duration.h"
#include "cli/call.h"
#include "cli/locate.h"
#include "cli/output.h"
#include "cli/usage.h"
#include "os/files.h"

enum {
    PATIENCE_MS = 60 * 1000
};

static int request_upgrade(const invocation_t *invocation)
{
    const char *binary = invocation->options[OPTION_BINARY];
    char absolute[PATH_MAX];
    problem_t problem;
    if (binary && files_make_absolute(binary, absolute, &problem) < 0)
        return output_fail(EXIT_FAILED, "%s", problem.text);
    call_t call = call_post("/v1/upgrade");
    call_set_text(&call, "binary", binary ? absolute : NULL);
    return call_send(invocation, &call, NULL);
}

static int await_successor(reader_t *reader, const paddock_board_host_t *before)
{
    for (int64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS; clock_monotonic_ms() < deadline_ms; locate_pause()) {
        paddock_board_host_t host;
        bool running = paddock_board_running(&reader->board);
        if (running && paddock_board_host(&reader->board, &host) > 0 && strcmp(host.start_id, before->start_id) != 0) {
            output_line(stdout, "upgraded from %s to %s, pid %d", before->release, host.release, host.pid);
            return EXIT_DONE;
        }
        if (!running && !usage_process_lives(before->pid))
            return output_fail(EXIT_FAILED, "the new supervisor exited, and its log says why; the games keep running, "
                                            "and the next supervisor adopts them");
    }
    return output_fail(EXIT_FAILED, "no new supervisor took over within %s; see the supervisor's log",
                       duration_format(PATIENCE_MS).text);
}

static int upgrade_and_watch(const invocation_t *invocation, reader_t *reader)
{
    paddock_board_host_t before;
    if (!paddock_board_running(&reader->board) || paddock_board_host(&reader->board, &before) <= 0)
        return locate_report_absence(reader->dir);
    int status = request_upgrade(invocation);
    return status == EXIT_DONE ? await_successor(reader, &before) : status;
}

static int upgrade(const invocation_t *invocation)
{
    return locate_and_read(invocation, upgrade_and_watch);
}

const command_t command_upgrade = {
    .name = "upgrade",
    .synopsis = "[--binary FILE]",
    .summary = "change to a new paddock program, with the games running",
    .details = "Has the supervisor check the new program and become it, with the same pid and the same games.\n"
               "If the check fails, the old program carries on.",
    .options = TAKES(BINARY),
    .run = upgrade,
};
