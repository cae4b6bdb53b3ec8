#include "cli/status.h"

#include "base/clock.h"
#include "cli/locate.h"
#include "cli/output.h"
#include "cli/usage.h"

static int report_absence(const reader_t *reader)
{
    size_t alive = 0;
    paddock_board_server_t server;
    for (uint32_t row = 0; row < paddock_board_rows(&reader->board, PADDOCK_BOARD_SERVERS); row++)
        alive += paddock_board_server(&reader->board, row, &server) > 0 && usage_process_lives(server.pid);
    int status = locate_report_absence(reader->dir);
    if (alive)
        output_note("the last one left %zu server%s running, which the next one adopts", alive, output_plural(alive));
    return status;
}

static int show(const invocation_t *invocation, reader_t *reader)
{
    if (!paddock_board_running(&reader->board))
        return report_absence(reader);
    const char *fleet = invocation->operand_count ? invocation->operands[0] : NULL;
    snapshot_t snapshot;
    int status = snapshot_take(&reader->board, fleet, !invocation->options[OPTION_BRIEF], &snapshot);
    if (status != EXIT_DONE)
        return status;
    if (fleet && snapshot.fleet_count == 0)
        status = output_fail(EXIT_FAILED, "there is no fleet \"%.100s\"; 'paddock status --brief' lists them", fleet);
    else if (invocation->options[OPTION_JSON])
        status = status_print_json(&snapshot);
    else
        status = status_print_text(&snapshot, invocation->options[OPTION_USAGE] != NULL, clock_unix_ms(), stdout);
    snapshot_free(&snapshot);
    return status;
}

static int run_status(const invocation_t *invocation)
{
    return locate_and_read(invocation, show);
}

const command_t command_status = {
    .name = "status",
    .synopsis = "[FLEET] [--brief] [--usage] [--json]",
    .summary = "show the host, its fleets and their servers",
    .details = "Shows the host, its fleets, why any is failing, and the servers with their CPU time and memory.\n"
               "It reads the board, so it works for any user and never waits for the supervisor.",
    .options = TAKES(BRIEF) | TAKES(USAGE) | TAKES(JSON),
    .max_operands = 1,
    .run = run_status,
};
