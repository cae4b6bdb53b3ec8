/* `paddock status` for people. */
#include <inttypes.h>

#include "base/duration.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/status.h"
#include "cli/table.h"
#include "cli/usage.h"
#include "os/logs.h"

enum {
    LAST_OUTPUT_LINES = 10,
    MOST_SERVERS_WITH_USAGE = 200,
};

quantity_text_t status_span(int64_t from_ms, int64_t to_ms)
{
    if (from_ms < 0 || to_ms < from_ms || to_ms - from_ms < 1000)
        return (quantity_text_t){"0s"};
    return duration_format((to_ms - from_ms) / 1000 * 1000);
}

const char *status_host_state(const paddock_board_host_t *host)
{
    if (host->stopping)
        return "stopping";
    return host->draining ? "draining" : "running";
}

static void print_host(const paddock_board_host_t *host, int64_t now_unix_ms, FILE *stream)
{
    output_line(stream, "Host %s%s%s: %s, address %s, paddock %s, pid %d, up %s", host->name,
                host->region[0] ? " in " : "", host->region, status_host_state(host), host->address, host->release,
                host->pid, status_span(host->started_unix_ms, now_unix_ms).text);
    if (host->config_refused)
        output_line(stream, "The configuration file was refused, so the last good one is in force; "
                            "`paddock reload` tries it again and says why.");
    if (strncmp(host->address, "127.", 4) == 0 || strcmp(host->address, "::1") == 0 ||
        strcmp(host->address, "localhost") == 0)
        output_line(stream, "Players are sent to %s, which only this machine can reach; set host.address.",
                    host->address);
}

static void print_network(const snapshot_t *snapshot, int64_t now_unix_ms, FILE *stream)
{
    if (snapshot->host.listen_problem[0])
        output_line(stream, "The network API is down: %s", snapshot->host.listen_problem);
    else if (snapshot->host.listen[0])
        output_line(stream, "The network API is on %s", snapshot->host.listen);
    for (size_t i = 0; i < snapshot->upstream_count; i++) {
        const paddock_board_upstream_t *upstream = &snapshot->upstreams[i];
        const char *kind = upstream->kind == PADDOCK_UPSTREAM_WEBHOOK ? "Webhook" : "Upstream";
        if (upstream->failures)
            output_line(stream, "%s %s: failing, %s; %u failure%s in a row, next attempt in %s", kind, upstream->origin,
                        upstream->problem, upstream->failures, output_plural(upstream->failures),
                        status_span(now_unix_ms - 999, upstream->retry_at_unix_ms).text);
        else if (upstream->delivered_unix_ms)
            output_line(stream, "%s %s: ok, last reached %s ago", kind, upstream->origin,
                        status_span(upstream->delivered_unix_ms, now_unix_ms).text);
        else
            output_line(stream, "%s %s: waiting, nothing delivered yet", kind, upstream->origin);
    }
}

quantity_text_t status_seats(snapshot_seats_t seats)
{
    quantity_text_t text = {""};
    if (seats.all)
        snprintf(text.text, sizeof(text.text), "%u%s%.0u/%u", seats.taken, seats.held ? "+" : "", seats.held,
                 seats.all);
    return text;
}

static void add_unless_zero(table_t *table, uint32_t count)
{
    table_format(table, "%.0u", count); /* this precision prints nothing for 0 */
}

static int print_fleets(const snapshot_t *snapshot, FILE *stream)
{
    static const table_column_t columns[] = {
        {"FLEET", false, false},   {"VERSION", false, true},    {"STATE", false, false},    {"WANTED", true, false},
        {"STARTING", true, false}, {"READY", true, false},      {"ALLOCATED", true, false}, {"RESERVED", true, true},
        {"DRAINING", true, false}, {"STOPPING", true, true},    {"WAITING", true, true},    {"HELD", true, true},
        {"OUTDATED", true, true},  {"FREE SLOTS", true, false}, {"SEATS", true, true},      {"OPEN SEATS", true, true}};
    table_t table;
    table_open(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < snapshot->fleet_count; i++) {
        const paddock_board_fleet_t *fleet = &snapshot->fleets[i];
        table_text(&table, fleet->name);
        table_text(&table, fleet->version);
        table_text(&table, describe_fleet_state(fleet));
        table_format(&table, "%u", fleet->wanted);
        table_format(&table, "%u", fleet->starting);
        table_format(&table, "%u", fleet->ready);
        table_format(&table, "%u", fleet->allocated);
        add_unless_zero(&table, fleet->reserved);
        table_format(&table, "%u", fleet->draining);
        add_unless_zero(&table, fleet->stopping);
        add_unless_zero(&table, fleet->waiting);
        add_unless_zero(&table, fleet->held);
        add_unless_zero(&table, fleet->outdated);
        table_format(&table, "%u", fleet->free_slots);
        table_text(&table, status_seats(snapshot_fleet_seats(fleet)).text);
        add_unless_zero(&table, fleet->open_seats);
    }
    return table_print(&table, stream);
}

last_output_t status_last_output(const paddock_board_host_t *host, const paddock_board_fleet_t *fleet)
{
    last_output_t output = {""};
    char path[PATH_MAX];
    problem_t ignored;
    if (fleet->failed_server[0] && logs_path(path, host->log_dir, fleet->name, fleet->failed_server, &ignored) == 0)
        logs_tail(path, LAST_OUTPUT_LINES, output.text, sizeof(output.text));
    return output;
}

void status_print_problem(const paddock_board_host_t *host, const paddock_board_fleet_t *fleet, int64_t now_unix_ms,
                          FILE *stream)
{
    output_line(stream, "Fleet %s: %s", fleet->name, fleet->problem);
    if (fleet->failures) {
        fprintf(stream, "  %u failure%s in a row", fleet->failures, output_plural(fleet->failures));
        if (fleet->retry_at_unix_ms > now_unix_ms)
            fprintf(stream, "; next attempt in %s", status_span(now_unix_ms - 999, fleet->retry_at_unix_ms).text);
        fputc('\n', stream);
    }
    const last_output_t output = status_last_output(host, fleet);
    if (output.text[0]) {
        output_line(stream, "  Last output (paddock logs %s):", fleet->failed_server);
        output_indented(stream, "    ", output.text);
    }
}

static void add_ports(table_t *table, const paddock_board_server_t *server)
{
    char text[PADDOCK_MAX_PORTS * sizeof("65535,")] = "";
    for (size_t i = 0, used = 0; i < server->port_count; i++)
        used += (size_t)snprintf(text + used, sizeof(text) - used, "%s%u", i ? "," : "", server->ports[i]);
    table_text(table, text);
}

static void add_players(table_t *table, const paddock_counter_value_t *players)
{
    if (!players)
        table_text(table, "");
    else if (players->capacity > 0)
        table_format(table, "%" PRId64 "/%" PRId64, players->count, players->capacity);
    else
        table_format(table, "%" PRId64, players->count);
}

static void add_server(table_t *table, const snapshot_server_t *server, usage_t usage, int64_t now_unix_ms)
{
    const paddock_board_server_t *row = &server->row;
    table_text(table, row->id);
    table_format(table, "%s/%u", server->revision->fleet, row->index);
    table_text(table, server->revision->version);
    table_text(table, paddock_server_state_name(row->state));
    add_unless_zero(table, (uint32_t)row->pid);
    add_ports(table, row);
    table_format(table, "%zu/%u", server->slot_count, server->revision->slots);
    table_text(table, status_seats(snapshot_server_seats(server)).text);
    add_players(table, snapshot_players(server));
    table_text(table, usage.known ? duration_format((int64_t)usage.cpu_ms).text : "");
    table_text(table, usage.known ? size_format(usage.memory_bytes).text : "");
    table_text(table, row->started_unix_ms ? status_span(row->started_unix_ms, now_unix_ms).text : "");
    table_text(table, row->cause);
}

static int print_servers(const snapshot_t *snapshot, bool with_usage, int64_t now_unix_ms, FILE *stream)
{
    static const table_column_t columns[] = {
        {"SERVER", false, false}, {"INDEX", false, false}, {"VERSION", false, true}, {"STATE", false, false},
        {"PID", true, false},     {"PORTS", false, true},  {"SLOTS", true, false},   {"SEATS", true, true},
        {"PLAYERS", true, true},  {"CPU", true, true},     {"MEMORY", true, true},   {"AGE", true, false},
        {"CAUSE", false, true}};
    table_t table;
    table_open(&table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < snapshot->server_count; i++) {
        const snapshot_server_t *server = &snapshot->servers[i];
        add_server(&table, server, with_usage ? usage_read(&snapshot->host, &server->row) : (usage_t){0}, now_unix_ms);
    }
    return table_print(&table, stream);
}

int status_print_text(const snapshot_t *snapshot, bool wants_usage, int64_t now_unix_ms, FILE *stream)
{
    print_host(&snapshot->host, now_unix_ms, stream);
    print_network(snapshot, now_unix_ms, stream);
    fputc('\n', stream);
    int status = print_fleets(snapshot, stream);
    for (size_t i = 0; i < snapshot->fleet_count; i++) {
        if (snapshot->fleets[i].problem[0]) {
            fputc('\n', stream);
            status_print_problem(&snapshot->host, &snapshot->fleets[i], now_unix_ms, stream);
        }
    }
    if (status != EXIT_DONE || snapshot->server_count == 0)
        return status;
    fputc('\n', stream);
    const bool with_usage = wants_usage || snapshot->server_count <= MOST_SERVERS_WITH_USAGE;
    status = print_servers(snapshot, with_usage, now_unix_ms, stream);
    if (!with_usage)
        fprintf(stream, "\nCPU and MEMORY are left out for more than %d servers; --usage shows them.\n",
                MOST_SERVERS_WITH_USAGE);
    return status;
}
