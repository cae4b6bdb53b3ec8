/* `paddock status` for programs. */
#include "cli/output.h"
#include "cli/status.h"
#include "cli/usage.h"
#include "http/json.h"

/* These build on one another: each takes over its arguments, and one failure makes the whole document NULL. */
static void set(json_t **object, const char *name, json_t *value)
{
    if (json_object_set_new(*object, name, value) < 0) {
        json_decref(*object);
        *object = NULL;
    }
}

static void append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) < 0) {
        json_decref(*array);
        *array = NULL;
    }
}

static json_t *number_if(bool known, int64_t number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *describe_ports(const snapshot_server_t *server)
{
    json_t *ports = json_object();
    for (uint32_t i = 0; i < server->row.port_count; i++)
        set(&ports, server->revision->port_names[i], json_integer(server->row.ports[i]));
    return ports;
}

static json_t *describe_counters(const snapshot_server_t *server)
{
    json_t *counters = json_object();
    for (uint32_t i = 0; i < server->row.counter_count; i++) {
        const paddock_counter_value_t *value = &server->row.counters[i];
        set(&counters, server->revision->counter_names[i],
            json_pack("{s:I,s:I}", "count", (json_int_t)value->count, "capacity", (json_int_t)value->capacity));
    }
    return counters;
}

static json_t *describe_allocations(const snapshot_server_t *server)
{
    json_t *allocations = json_array();
    for (size_t i = 0; i < server->slot_count; i++) {
        const paddock_board_slot_t *slot = &server->slots[i];
        append(&allocations,
               JSON_OBJECT_OF(
                   {"id", json_printable(slot->allocation)}, {"slot", json_integer(slot->slot)},
                   {"since_unix_ms", json_integer(slot->since_unix_ms)}, {"released", json_boolean(slot->released)},
                   {"seats", json_integer(slot->seats)}, {"held_seats", json_integer(slot->held_seats)},
                   {"taken_seats", json_integer(slot->taken_seats)}, {"away_seats", json_integer(slot->away_seats)},
                   {"open_seats", json_integer(slot->open_seats)}));
    }
    return allocations;
}

static json_t *describe_server(const snapshot_t *snapshot, const snapshot_server_t *server)
{
    const paddock_board_server_t *row = &server->row;
    usage_t usage = usage_read(&snapshot->host, row);
    json_t *object = json_object();
    set(&object, "id", json_printable(row->id));
    set(&object, "fleet", json_printable(server->revision->fleet));
    set(&object, "index", json_integer(row->index));
    set(&object, "version", json_printable(server->revision->version));
    set(&object, "revision", json_integer(server->revision->number));
    set(&object, "pid", json_integer(row->pid));
    set(&object, "state", json_string(paddock_server_state_name(row->state)));
    set(&object, "cause", json_optional_text(row->cause));
    set(&object, "started_unix_ms", json_integer(row->started_unix_ms));
    set(&object, "port", number_if(row->port_count, row->ports[0]));
    set(&object, "ports", describe_ports(server));
    set(&object, "counters", describe_counters(server));
    set(&object, "slots", json_integer(server->revision->slots));
    set(&object, "free_slots", json_integer(row->free_slots));
    set(&object, "matches", json_integer(row->matches));
    set(&object, "allocations", describe_allocations(server));
    set(&object, "cpu_ms", number_if(usage.known, (int64_t)usage.cpu_ms));
    set(&object, "memory_bytes", number_if(usage.known, (int64_t)usage.memory_bytes));
    return object;
}

int status_print_json(const snapshot_t *snapshot)
{
    json_t *document = json_object();
    set(&document, "host", describe_host(&snapshot->host));
    json_t *fleets = json_array();
    for (size_t i = 0; i < snapshot->fleet_count; i++) {
        json_t *fleet = describe_fleet(&snapshot->fleets[i]);
        const last_output_t output = status_last_output(&snapshot->host, &snapshot->fleets[i]);
        set(&fleet, "last_output", json_optional_text(output.text));
        append(&fleets, fleet);
    }
    set(&document, "fleets", fleets);
    json_t *upstreams = json_array();
    for (size_t i = 0; i < snapshot->upstream_count; i++)
        append(&upstreams, describe_upstream(&snapshot->upstreams[i]));
    set(&document, "upstreams", upstreams);
    if (snapshot->servers) {
        json_t *servers = json_array();
        for (size_t i = 0; i < snapshot->server_count; i++)
            append(&servers, describe_server(snapshot, &snapshot->servers[i]));
        set(&document, "servers", servers);
    }
    return output_json(document);
}
