/* `paddock logs`: finds a server's log, even after its exit, and prints or follows it. */
#include "os/logs.h"

#include "base/text.h"
#include "cli/locate.h"
#include "cli/log_reader.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/snapshot.h"
#include "cli/usage.h"

typedef struct {
    char id[PADDOCK_ID_SIZE];
    char log_dir[PADDOCK_PATH_SIZE + sizeof("/logs")];
    bool guessed; /* there is no board to name the folder */
    bool on_board;
    pid_t pid;
} source_t;

/* The latest server to have had that place in its fleet. */
static void find_in_events(paddock_board_t *board, const char *name, source_t *source)
{
    paddock_board_event_t event;
    while (paddock_board_next_event(board, &event, NULL) > 0)
        if (event.server[0] && snapshot_names_server(name, event.server, event.fleet, event.index))
            text_copy(source->id, sizeof(source->id), event.server);
}

static int find_on_board(reader_t *reader, const char *name, source_t *source)
{
    snapshot_t snapshot;
    int status = snapshot_take(&reader->board, NULL, true, &snapshot);
    if (status != EXIT_DONE)
        return status;
    text_copy(source->log_dir, sizeof(source->log_dir), snapshot.host.log_dir);
    const snapshot_server_t *server = snapshot_find_server(&snapshot, name);
    source->on_board = server;
    if (server) {
        source->pid = server->row.pid;
        text_copy(source->id, sizeof(source->id), server->row.id);
    }
    for (size_t i = 0; !server && i < snapshot.fleet_count; i++)
        if (strcmp(snapshot.fleets[i].name, name) == 0)
            status = output_fail(EXIT_FAILED, "%s is a fleet; name one of its servers, such as %s/0", name, name);
    snapshot_free(&snapshot);
    if (!source->on_board)
        find_in_events(&reader->board, name, source);
    return status;
}

/* An id is its fleet's name, a dash and a suffix. Returns the descriptor, or -errno. */
static int open_log(const source_t *source, const char *id, char path[PATH_MAX])
{
    char fleet[PADDOCK_ID_SIZE];
    const char *dash = strrchr(id, '-');
    problem_t problem;
    path[0] = '\0';
    if (!dash || id[0] == '.' || strchr(id, '/') || strlen(id) >= PADDOCK_ID_SIZE)
        return -ENOENT;
    snprintf(fleet, sizeof(fleet), "%.*s", (int)(dash - id), id);
    if (logs_path(path, source->log_dir, fleet, id, &problem) < 0)
        return -ENAMETOOLONG;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

static int report_missing(const source_t *source, const char *name)
{
    if (!source->id[0])
        return output_fail(EXIT_FAILED, "there is no server \"%.100s\", and no log of one in %s", name,
                           source->log_dir);
    return output_fail(EXIT_FAILED, "%s has no log in %s; it has expired, or its fleet logs to the journal", source->id,
                       source->log_dir);
}

/* The process is asked and not the board, since a game outlives its supervisor. */
static bool still_writes(reader_t *reader, source_t *source)
{
    if (source->on_board && source->pid <= 0) { /* it was about to be spawned */
        source_t now = {0};
        source->on_board = paddock_board_running(&reader->board) &&
                           find_on_board(reader, source->id, &now) == EXIT_DONE && now.on_board;
        source->pid = now.pid;
        return source->on_board;
    }
    return usage_process_lives(source->pid);
}

static int print_log(const invocation_t *invocation, reader_t *reader, source_t *source, int64_t lines)
{
    const char *name = invocation->operands[0];
    char path[PATH_MAX];
    log_reader_t log = {.fd = open_log(source, source->id[0] ? source->id : name, path),
                        .raw = invocation->options[OPTION_RAW]};
    if (log.fd == -ENOENT)
        return source->guessed ? locate_report_absence(reader->dir) : report_missing(source, name);
    int result = log.fd < 0 ? log.fd : 0;
    if (result == 0 && lines >= 0)
        result = log_reader_seek_last(&log, lines);
    int status = EXIT_DONE;
    for (bool more = true; more && result == 0 && status == EXIT_DONE;) {
        more = invocation->options[OPTION_FOLLOW] && still_writes(reader, source);
        result = log_reader_copy(&log, !more, stdout);
        status = output_flush();
        if (more)
            locate_pause();
    }
    if (log.fd >= 0)
        close(log.fd);
    return result < 0 ? output_fail(EXIT_FAILED, "cannot read %s: %s", path, strerror(-result)) : status;
}

static int logs(const invocation_t *invocation)
{
    int64_t lines = -1;
    int status = options_read_count(invocation, OPTION_LINES, &lines);
    if (status != EXIT_DONE)
        return status;
    reader_t reader;
    source_t source = {0};
    status = locate_board(invocation, &reader);
    if (status == EXIT_NO_SUPERVISOR) { /* the logs of a stopped host may be in their default place */
        snprintf(source.log_dir, sizeof(source.log_dir), "%s/logs", reader.dir);
        source.guessed = true;
        return print_log(invocation, &reader, &source, lines);
    }
    if (status != EXIT_DONE)
        return status;
    status = find_on_board(&reader, invocation->operands[0], &source);
    if (status == EXIT_DONE)
        status = print_log(invocation, &reader, &source, lines);
    paddock_board_close(&reader.board);
    return status;
}

const command_t command_logs = {
    .name = "logs",
    .synopsis = "SERVER [-f] [-n N] [--raw]",
    .summary = "print a server's output",
    .details = "Prints a server's output, also after it has exited. SERVER is an id, or FLEET/INDEX for the latest\n"
               "server with that index. --follow ends when the server does.",
    .options = TAKES(FOLLOW) | TAKES(LINES) | TAKES(RAW),
    .min_operands = 1,
    .max_operands = 1,
    .run = logs,
};
