/* The core's effects, each handed to the part that carries it out. */
#include "daemon/parts.h"

#include "base/log.h"
#include "os/ports.h"
#include "os/random.h"

#include <errno.h>

_Static_assert((int)SLOT_CLAIMED == PADDOCK_SLOT_CLAIMED && (int)SLOT_ALLOCATED == PADDOCK_SLOT_ALLOCATED &&
                   (int)SLOT_RELEASED == PADDOCK_SLOT_RELEASED && (int)SLOT_ENDED == PADDOCK_SLOT_ENDED &&
                   (int)SLOT_SELF == PADDOCK_SLOT_SELF && (int)SLOT_RESERVED == PADDOCK_SLOT_RESERVED &&
                   (int)SLOT_CLOSED == PADDOCK_SLOT_CLOSED,
               "the core's slot states are the cell's");

enum {
    FEW_PORTS = 16
};

static bool may_launch(void *context)
{
    const daemon_t *daemon = context;
    return spawner_has_room(daemon->spawner);
}

/* A port in TIME_WAIT is avoided while there is a choice. If the probe itself fails, the launch will say why. */
static bool port_is_free(void *context, uint16_t port)
{
    const port_pool_t *pool = &((const daemon_t *)context)->core->ports;
    const bool has_choice = !ports_is_set_aside(pool, port) && pool->free_count > FEW_PORTS;
    return (has_choice ? port_probe(port) : port_probe_reusing(port)) != -EADDRINUSE;
}

static uint64_t random_number(void *context)
{
    (void)context;
    return random_u64();
}

static void type_stop_command(void *context, server_t *server, const char *line)
{
    problem_t problem;
    if (processes_console(context, server, line, &problem) < 0)
        log_warning("%s: cannot type stop.command: %s", server->id, problem.text);
}

static requests_t read_requests(void *context, server_t *server)
{
    (void)context;
    cell_t *cell = &process_of(server)->cell;
    const cell_requests_t requests = cell_read_requests(cell);
    const cell_pulse_t pulse = cell_read_pulse(cell);
    if (server->revision->spec->seats)
        tickets_count_refusals(server);
    requests_t read = {
        .sequence = requests.request_sequence,
        .ready = requests.ready,
        .shutdown = requests.shutdown,
        .damaged = requests.damaged,
        .reserve_until_ms = requests.reserve_until_ms,
        .busy_until_ms = pulse.busy_until_ms,
        .beat = pulse.beat,
        .failed = requests.failed,
    };
    memcpy(read.failure, requests.failure, sizeof read.failure);
    return read;
}

static int64_t read_players(void *context, server_t *server)
{
    const fleet_spec_t *spec = server->revision->spec;
    if (spec->sdk == SDK_AGONES && server->saved.drain_reasons & DRAIN_SHUTDOWN)
        return 0; /* it now waits for its signal, whoever it still lists */
    const int counter = spec_find_gauge(spec, false, "players"), list = spec_find_gauge(spec, true, "players");
    const int64_t counted = counter < 0 ? 0 : data_read_gauge(context, server, false, (uint32_t)counter, NULL).count;
    return counted || list < 0 ? counted : data_read_gauge(context, server, true, (uint32_t)list, NULL).count;
}

static uint64_t read_slot(void *context, server_t *server, uint32_t slot)
{
    (void)context;
    return cell_read_slot(&process_of(server)->cell, slot);
}

static bool swap_slot(void *context, server_t *server, uint32_t slot, uint64_t expected, uint64_t desired)
{
    (void)context;
    return cell_swap_slot(&process_of(server)->cell, slot, expected, desired);
}

static void fill_slot(void *context, const allocation_t *allocation)
{
    (void)context;
    cell_fill_slot(&process_of(allocation->server)->cell, allocation->saved.slot, allocation->saved.id,
                   allocation->context, allocation->saved.context_length);
}

static void announce_slot(void *context, server_t *server, uint32_t slot)
{
    (void)context;
    cell_announce_slot(&process_of(server)->cell, slot);
}

static void give_orders(void *context, server_t *server, bool drain, bool stop)
{
    (void)context;
    cell_set_orders(&process_of(server)->cell, drain, stop);
}

const effects_t daemon_effects = {
    .save_host = save_host,
    .save_fleet = save_fleet,
    .save_revision = save_revision,
    .save_server = save_server,
    .save_allocation = save_allocation,
    .save_party = save_party,
    .forget_party = forget_party,
    .forget_fleet = forget_fleet,
    .forget_revision = forget_revision,
    .forget_server = forget_server,
    .forget_allocation = forget_allocation,
    .show_fleet = show_fleet,
    .show_server = show_server,
    .show_allocation = show_allocation,
    .note = announce_note,
    .may_launch = may_launch,
    .memory_is_short = resources_memory_is_short,
    .port_is_free = port_is_free,
    .random = random_number,
    .launch = launch_server,
    .signal = processes_signal,
    .console = type_stop_command,
    .read_requests = read_requests,
    .read_players = read_players,
    .read_slot = read_slot,
    .swap_slot = swap_slot,
    .fill_slot = fill_slot,
    .announce_slot = announce_slot,
    .give_orders = give_orders,
    .read_gauge = data_read_gauge,
    .read_label = data_read_label,
    .make_changes = data_make_changes,
    .read_seat = tickets_read_seat,
    .swap_seat = tickets_swap_seat,
    .fill_seat = tickets_fill_seat,
    .read_backfill = tickets_read_backfill,
    .checks_tickets = tickets_are_checked,
};
