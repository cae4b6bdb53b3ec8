#include <inttypes.h>
#include <time.h>

#include "cli/locate.h"
#include "cli/output.h"
#include "http/json.h"

typedef struct {
    char text[48];
} time_text_t;

static time_text_t format_time(int64_t unix_ms, bool utc)
{
    time_text_t time = {""};
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm parts;
    if (!(utc ? gmtime_r(&seconds, &parts) : localtime_r(&seconds, &parts)))
        return time;
    size_t used = strftime(time.text, sizeof(time.text), utc ? "%Y-%m-%dT%H:%M:%S" : "%Y-%m-%d %H:%M:%S", &parts);
    snprintf(time.text + used, sizeof(time.text) - used, ".%03d%s", (int)(unix_ms % 1000), utc ? "Z" : "");
    return time;
}

static int print_json(const paddock_board_event_t *event)
{
    return output_json(json_pack("{s:I,s:s,s:I,s:o,s:o,s:o,s:o,s:o,s:o}", "sequence", (json_int_t)event->sequence,
                                 "time", format_time(event->unix_ms, true).text, "unix_ms", (json_int_t)event->unix_ms,
                                 "type", json_printable(event->type), "fleet", output_optional_text(event->fleet),
                                 "server", output_optional_text(event->server), "index",
                                 event->server[0] ? json_integer(event->index) : json_null(), "allocation",
                                 output_optional_text(event->allocation), "message", json_printable(event->message)));
}

static int print_text(const paddock_board_event_t *event)
{
    const char *subject = event->server[0] ? event->server : event->fleet;
    const char *allocation = strstr(event->message, event->allocation) ? "" : event->allocation;
    bool has_detail = allocation[0] || event->message[0];
    output_line(stdout, "%s  %-18s  %-*s%s%s%s%s", format_time(event->unix_ms, false).text, event->type,
                has_detail ? 20 : 0, subject[0] ? subject : "-", allocation[0] ? "  " : "", allocation,
                event->message[0] ? "  " : "", event->message);
    return EXIT_DONE;
}

static int report_loss(uint64_t lost, bool json)
{
    if (json)
        return output_json(json_pack("{s:s,s:I}", "type", "lost", "count", (json_int_t)lost));
    output_note("%" PRIu64 " event%s overwritten before being read", lost, lost == 1 ? " was" : "s were");
    return EXIT_DONE;
}

/* Stops at the newest event that it found at first, so that a busy host cannot keep it going. */
static int print_events(paddock_board_t *board, bool json)
{
    uint64_t last = paddock_board_last_sequence(board);
    paddock_board_event_t event = {0};
    uint64_t lost;
    int status = EXIT_DONE;
    while (status == EXIT_DONE && event.sequence < last && paddock_board_next_event(board, &event, &lost) > 0) {
        if (lost)
            status = report_loss(lost, json);
        if (status == EXIT_DONE)
            status = json ? print_json(&event) : print_text(&event);
    }
    return status == EXIT_DONE ? output_flush() : status;
}

/* Outlasts a restart or an upgrade, and ends when the host has been stopped. */
static int follow(reader_t *reader, bool json)
{
    for (;;) {
        locate_pause();
        bool ended = !paddock_board_running(&reader->board) && !locate_has_board(reader);
        int status = print_events(&reader->board, json);
        if (status != EXIT_DONE || ended)
            return status;
    }
}

static int show(const invocation_t *invocation, reader_t *reader)
{
    bool json = invocation->options[OPTION_JSON];
    bool running = paddock_board_running(&reader->board);
    int status = print_events(&reader->board, json);
    if (status != EXIT_DONE)
        return status;
    if (!running)
        return locate_report_absence(reader->dir);
    return invocation->options[OPTION_FOLLOW] ? follow(reader, json) : EXIT_DONE;
}

static int events(const invocation_t *invocation)
{
    return locate_and_read(invocation, show);
}

const command_t command_events = {
    .name = "events",
    .synopsis = "[--follow] [--json]",
    .summary = "show what has happened on the host",
    .details = "Prints the events that the board still holds, oldest first; with --json, one object a line.\n"
               "--follow carries on through restarts and upgrades, until the host is stopped.",
    .options = TAKES(FOLLOW) | TAKES(JSON),
    .run = events,
};
