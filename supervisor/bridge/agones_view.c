/* The GameServer, read afresh from the cell, and those who watch it. */
#include "bridge/agones.h"

#include "base/clock.h"

#include <inttypes.h>

enum {
    FAILURE_THRESHOLD = 3,
    CATCH_UP_US = 50 * 1000,
};

typedef struct {
    int (*key)(paddock_t *pd, int number, char *key, size_t size);
    int (*get)(paddock_t *pd, const char *key, char *value, size_t size);
} sheet_reader_t;

typedef struct {
    Agones__Pair **items;
    size_t count, room;
} pairs_t;

static void put_pair(agones_call_t *call, pairs_t *pairs, const char *key, const char *value)
{
    size_t at = 0;
    while (at < pairs->count && strcmp(pairs->items[at]->key, key) != 0)
        at++;
    if (at == pairs->room) {
        pairs->room = 2 * pairs->room + 8;
        Agones__Pair **grown = agones_array(call, pairs->room, sizeof(Agones__Pair *));
        for (size_t i = 0; i < pairs->count; i++)
            grown[i] = pairs->items[i];
        pairs->items = grown;
    }
    Agones__Pair *pair = pairs->items[at] = AGONES_NEW(call, pair);
    pairs->count += at == pairs->count;
    pair->key = agones_text(call, key);
    pair->value = agones_text(call, value);
}

/* If a caller changes the sheet meanwhile, the news of it brings another reading. */
static pairs_t read_pairs(agones_call_t *call, sheet_reader_t reader)
{
    paddock_t *pd = call->agones->pd;
    pairs_t pairs = {0};
    size_t size = 128;
    char *key = agones_array(call, 2, size);
    for (int number = 0, needed; (needed = reader.key(pd, number, key, size)) >= 0;) {
        if ((size_t)needed < size)
            needed = reader.get(pd, key, key + size, size);
        if (needed >= 0 && (size_t)needed >= size) {
            key = agones_array(call, 2, size = (size_t)needed + 1);
            continue;
        }
        if (needed >= 0)
            put_pair(call, &pairs, key, key + size);
        number++;
    }
    return pairs;
}

static void annotate_match(agones_call_t *call, pairs_t *annotations)
{
    const agones_t *agones = call->agones;
    const int slot = agones_current_slot(agones);
    if (slot < 0)
        return;
    const agones_match_t *match = &agones->memory->matches[slot];
    if (match->is_released) {
        put_pair(call, annotations, "paddock/released", "true");
    } else if (agones->contexts[slot]) {
        put_pair(call, annotations, "pingcore.io/allocation-id", match->id);
        put_pair(call, annotations, "pingcore.io/allocation-context",
                 agones->contexts[slot][0] ? agones->contexts[slot] : "{}");
    }
    const json_t *backfill = json_array_get(agones->backfills, json_array_size(agones->backfills) - 1);
    if (backfill) {
        char *context = agones_must(json_dumps(json_object_get(backfill, "context"), JSON_COMPACT));
        put_pair(call, annotations, "pingcore.io/backfill-id",
                 json_string_value(json_object_get(backfill, "allocationId")));
        put_pair(call, annotations, "pingcore.io/backfill-context", context);
        free(context);
    }
}

static Agones__Meta *read_meta(agones_call_t *call)
{
    const agones_t *agones = call->agones;
    pairs_t labels = read_pairs(call, (sheet_reader_t){paddock_label_key, paddock_label_get});
    pairs_t annotations = read_pairs(call, (sheet_reader_t){paddock_annotation_key, paddock_annotation_get});
    put_pair(call, &labels, "agones.dev/fleet", paddock_fleet(agones->pd));
    if (agones->memory->stamp[0]) /* not the cell's, which changes a moment before the state does */
        put_pair(call, &annotations, AGONES_STAMP_KEY, agones->memory->stamp);
    if (paddock_flags(agones->pd) & PADDOCK_IS_DRAINING)
        put_pair(call, &annotations, "paddock/draining", "true");
    annotate_match(call, &annotations);

    Agones__Meta *meta = AGONES_NEW(call, meta);
    meta->name = meta->uid = agones_text(call, paddock_id(agones->pd));
    meta->namespace_ = "default";
    meta->generation = 1;
    meta->creation_timestamp = agones->memory->created_unix_s;
    meta->labels = labels.items;
    meta->n_labels = labels.count;
    meta->annotations = annotations.items;
    meta->n_annotations = annotations.count;
    return meta;
}

static Agones__Spec *read_spec(agones_call_t *call)
{
    const int timeout_ms = paddock_heartbeat_timeout_ms(call->agones->pd);
    const int period = timeout_ms / 1000 / FAILURE_THRESHOLD;
    Agones__Spec *spec = AGONES_NEW(call, spec);
    spec->health = AGONES_NEW(call, health);
    spec->health->disabled = timeout_ms == 0;
    spec->health->period_seconds = spec->health->initial_delay_seconds = period ? period : 1;
    spec->health->failure_threshold = FAILURE_THRESHOLD;
    return spec;
}

static void read_addresses(agones_call_t *call, Agones__Status *status)
{
    const paddock_t *pd = call->agones->pd;
    status->address = agones_text(call, paddock_address(pd));
    status->addresses = agones_array(call, 1, sizeof(Agones__Address *));
    Agones__Address *address = status->addresses[status->n_addresses++] = AGONES_NEW(call, address);
    const bool is_numeric = strchr(status->address, ':') || !status->address[strspn(status->address, "0123456789.")];
    address->type = is_numeric ? "ExternalIP" : "ExternalDNS";
    address->address = status->address;
    status->ports = agones_array(call, PADDOCK_MAX_PORTS, sizeof(Agones__Port *));
    for (const char *name; (name = paddock_port_name(pd, (int)status->n_ports));) {
        Agones__Port *port = status->ports[status->n_ports++] = AGONES_NEW(call, port);
        port->name = agones_text(call, name);
        port->port = paddock_port(pd, name);
    }
}

static void read_counters(agones_call_t *call, Agones__Status *status)
{
    const paddock_t *pd = call->agones->pd;
    status->counters = agones_array(call, PADDOCK_MAX_COUNTERS, sizeof(Agones__CounterEntry *));
    for (int number = 0; paddock_counter_name(pd, number); number++) {
        Agones__CounterEntry *entry = status->counters[status->n_counters++] = AGONES_NEW(call, counter_entry);
        entry->key = agones_text(call, paddock_counter_name(pd, number));
        entry->value = AGONES_NEW(call, counter_status);
        entry->value->count = paddock_counter_get(pd, number);
        entry->value->capacity = paddock_counter_capacity(pd, number);
    }
}

static void read_lists(agones_call_t *call, Agones__Status *status)
{
    paddock_t *pd = call->agones->pd;
    const int players = paddock_counter(pd, "players");
    status->lists = agones_array(call, PADDOCK_MAX_LISTS, sizeof(Agones__ListEntry *));
    for (int number = 0; paddock_list_name(pd, number); number++) {
        Agones__ListEntry *entry = status->lists[status->n_lists++] = AGONES_NEW(call, list_entry);
        Agones__ListStatus *list = entry->value = AGONES_NEW(call, list_status);
        entry->key = agones_text(call, paddock_list_name(pd, number));
        list->capacity = paddock_list_capacity(pd, number);
        list->values = agones_read_list(call, number, &list->n_values);
        if (players >= 0 && strcmp(entry->key, "players") == 0) {
            status->players = AGONES_NEW(call, players);
            status->players->count = (int64_t)list->n_values;
            status->players->capacity = paddock_counter_capacity(pd, players);
            status->players->ids = list->values;
            status->players->n_ids = list->n_values;
        }
    }
}

/* The clock, so that versions go on rising under the next worker. */
static void set_version(agones_call_t *call, Agones__Server *server)
{
    agones_t *agones = call->agones;
    const size_t size = agones__server__get_packed_size(server);
    uint8_t *packed = agones_must(malloc(size));
    agones__server__pack(server, packed);
    if (size != agones->shown_size || memcmp(packed, agones->shown, size) != 0) {
        const int64_t now_us = clock_monotonic_us();
        agones->version = now_us > agones->version ? now_us : agones->version + 1;
    }
    free(agones->shown);
    agones->shown = packed;
    agones->shown_size = size;
    server->object_meta->resource_version = agones_must(arena_format(call->arena, "%" PRId64, agones->version));
}

static Agones__Server *read_server(agones_call_t *call)
{
    Agones__Server *server = AGONES_NEW(call, server);
    server->object_meta = read_meta(call);
    server->spec = read_spec(call);
    server->status = AGONES_NEW(call, status);
    server->status->state = agones_text(call, agones_state(call->agones));
    read_addresses(call, server->status);
    read_counters(call, server->status);
    read_lists(call, server->status);
    set_version(call, server);
    return server;
}

grpc_code_t agones_get_server(agones_call_t *call)
{
    call->reply = read_server(call);
    agones_note_seen(call->agones);
    return GRPC_OK;
}

void agones_publish(agones_t *agones)
{
    if (list_is_empty(&agones->watchers))
        return;
    agones_call_t call = agones_call_begin(agones);
    const Agones__Server *server = read_server(&call);
    list_for_each (node, &agones->watchers) {
        agones_watcher_t *watcher = container_of(node, agones_watcher_t, link);
        if (watcher->version == agones->version)
            continue;
        if (watcher->send(watcher, server)) {
            watcher->version = agones->version;
            agones_note_seen(agones);
        } else {
            evtimer_add(agones->catch_up, &(struct timeval){.tv_usec = CATCH_UP_US});
        }
    }
    agones_call_end(&call);
}

void agones_watch(agones_t *agones, agones_watcher_t *watcher)
{
    list_append(&agones->watchers, &watcher->link);
    agones_publish(agones);
}

static void on_catch_up(evutil_socket_t fd, short what, void *agones)
{
    (void)fd;
    (void)what;
    agones_publish(agones);
}

void agones_begin_view(agones_t *agones)
{
    list_init(&agones->watchers);
    agones->catch_up = agones_must(evtimer_new(agones->bridge->base, on_catch_up, agones));
}
