/* Writes the core's objects to the board's tables. */
#include "daemon/parts.h"

#include "base/text.h"

#include <unistd.h>

#define COPY(target, source) text_copy(target, sizeof(target), source)

_Static_assert((int)SERVER_READY == PADDOCK_SERVER_READY && (int)SERVER_ALLOCATED == PADDOCK_SERVER_ALLOCATED &&
                   (int)SERVER_RESERVED == PADDOCK_SERVER_RESERVED && (int)SERVER_DRAINING == PADDOCK_SERVER_DRAINING &&
                   (int)SERVER_STOPPING == PADDOCK_SERVER_STOPPING,
               "the core's server states are the board's");

static int64_t unix_ms(const daemon_t *daemon, int64_t monotonic_ms)
{
    return monotonic_ms ? monotonic_ms + daemon->api_host.unix_offset_ms : 0;
}

void show_host_row(const daemon_t *daemon, paddock_board_host_t *row)
{
    const config_t *config = daemon->config->config;
    *row = (paddock_board_host_t){
        .started_unix_ms = unix_ms(daemon, daemon->started_ms),
        .pid = getpid(),
        .draining = core_host_is_draining(daemon->core),
        .stopping = daemon->core->stopping,
        .config_refused = daemon->reload_was_refused,
    };
    COPY(row->name, config->name);
    COPY(row->address, config->address);
    COPY(row->region, config->region);
    COPY(row->release, PADDOCK_RELEASE);
    COPY(row->start_id, daemon->start_id);
    COPY(row->log_dir, daemon->host.log_dir);
    COPY(row->cgroup, cgroups_root(daemon->cgroups));
    COPY(row->listen, config->api.address.text);
    COPY(row->listen_problem, listener_problem(daemon));
}

void show_host(daemon_t *daemon)
{
    const config_t *config = daemon->config->config;
    daemon->api_host.name = config->name;
    daemon->api_host.address = config->address;
    daemon->api_host.region = config->region;
    daemon->status_is_stale = daemon->report_is_stale = true;

    paddock_board_host_t row;
    show_host_row(daemon, &row);
    board_set_host(daemon->board, &row);
}

static uint32_t fleet_flags(const fleet_t *fleet)
{
    return (fleet->spec->persistent ? PADDOCK_FLEET_PERSISTENT : 0) |
           (fleet->saved.stopped ? PADDOCK_FLEET_STOPPED : 0) | (fleet->saved.drained ? PADDOCK_FLEET_DRAINING : 0) |
           (fleet->saved.removed ? PADDOCK_FLEET_REMOVED : 0);
}

void show_fleet_row(void *context, const fleet_t *fleet, paddock_board_fleet_t *row)
{
    const daemon_t *daemon = context;
    const uint32_t *in = fleet->tally.in_state;
    *row = (paddock_board_fleet_t){
        .revision = fleet->current->saved.number,
        .starting = in[SERVER_STARTING],
        .ready = in[SERVER_READY],
        .allocated = in[SERVER_ALLOCATED],
        .reserved = in[SERVER_RESERVED],
        .draining = in[SERVER_DRAINING],
        .stopping = in[SERVER_STOPPING],
        .waiting = in[SERVER_EXITED],
        .outdated = tally_processes(&fleet->tally) - tally_processes(&fleet->current->tally),
        .free_slots = fleet->tally.free_slots,
        .free_seats = fleet->tally.seating.free,
        .held_seats = fleet->tally.seating.held,
        .taken_seats = fleet->tally.seating.taken,
        .open_seats = fleet->tally.seating.open,
        .wanted = fleet->wanted,
        .flags = fleet_flags(fleet),
        .failures = fleet->failure.count,
        .held = fleet->saved.hold_count,
        .retry_at_unix_ms = in[SERVER_EXITED] ? unix_ms(daemon, fleet->failure.retry_at_ms) : 0,
    };
    COPY(row->name, fleet->saved.name);
    COPY(row->version, fleet->current->spec->version);
    core_describe_problem(fleet, row->problem, sizeof row->problem);
    if (fleet->failure.count)
        COPY(row->failed_server, fleet->failure.server);
}

void show_fleet(void *context, fleet_t *fleet)
{
    daemon_t *daemon = context;
    paddock_board_fleet_t row;
    show_fleet_row(daemon, fleet, &row);
    board_set_fleet(daemon->board, row_take(daemon, PADDOCK_BOARD_FLEETS, &fleet->attachment), &row);
    daemon->status_is_stale = daemon->report_is_stale = true;
}

void show_revision(daemon_t *daemon, revision_t *revision)
{
    const fleet_spec_t *spec = revision->spec;
    paddock_board_revision_t row = {
        .number = revision->saved.number,
        .slots = spec->slots,
        .port_count = spec->port_count,
        .counter_count = spec->counter_count,
        .cell_bytes = (uint32_t)daemon_cell_bytes(spec),
    };
    COPY(row.fleet, spec->name);
    COPY(row.version, spec->version);
    for (uint32_t i = 0; i < spec->port_count; i++)
        COPY(row.port_names[i], spec->ports[i].name);
    for (uint32_t i = 0; i < spec->counter_count; i++)
        COPY(row.counter_names[i], spec->counters[i].name);
    rows_make_room(daemon, (board_capacity_t){.counters = spec->counter_count});
    board_set_revision(daemon->board, row_take(daemon, PADDOCK_BOARD_REVISIONS, &revision->attachment), &row);
}

void show_server(void *context, server_t *server)
{
    daemon_t *daemon = context;
    process_t *process = process_of(server);
    paddock_board_server_t row = {
        .fleet_row = row_take(daemon, PADDOCK_BOARD_FLEETS, &server->fleet->attachment),
        .revision_row = row_take(daemon, PADDOCK_BOARD_REVISIONS, &server->revision->attachment),
        .index = server->saved.index,
        .pid = process->pid,
        .state = server->state,
        .matches = server->saved.matches,
        .started_unix_ms = unix_ms(daemon, server->saved.started_ms),
        .free_slots = server->counted.free_slots,
        .port_count = server->revision->spec->port_count,
    };
    memcpy(row.id, server->id, sizeof row.id);
    memcpy(row.ports, server->saved.ports, sizeof row.ports);
    memcpy(row.cause, server->saved.cause, sizeof row.cause);
    row.counter_count = cell_read_counters(&process->cell, row.counters);
    board_set_server(daemon->board, row_take(daemon, PADDOCK_BOARD_SERVERS, &server->attachment), &row);
}

void show_allocation(void *context, allocation_t *allocation)
{
    daemon_t *daemon = context;
    paddock_board_slot_t row = {
        .since_unix_ms = unix_ms(daemon, allocation->saved.since_ms),
        .server_row = row_take(daemon, PADDOCK_BOARD_SERVERS, &allocation->server->attachment),
        .slot = allocation->saved.slot,
        .released = allocation_is_released(allocation),
        .seats = allocation->server->revision->spec->seats,
        .held_seats = allocation->seating.held,
        .taken_seats = allocation->seating.taken,
        .away_seats = allocation->seating.away,
        .open_seats = allocation->seating.open,
    };
    memcpy(row.server, allocation->server->id, sizeof row.server);
    memcpy(row.allocation, allocation->saved.id, sizeof row.allocation);
    daemon->matches_are_stale = true;
    board_set_slot(daemon->board, row_take(daemon, PADDOCK_BOARD_SLOTS, &allocation->attachment), &row);
}
