/* The table of a fleet's keys, their defaults, and the checks that span several of them. */
#include "config/loader.h"

#include "base/list.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_CONSOLE_LINE_BYTES = 1024,
    AGONES_LABEL_SPACE = 16 * 1024,
};

/* A number up to SPEC_MAX_SERVERS, or a percentage up to the field's max. */
static bool read_amount(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    int64_t number = -1;
    bool percent = value_parse_number(value->text, 0, "%", &number);
    if ((!percent && !value_parse_number(value->text, 0, "", &number)) || number < 0 ||
        number > (percent ? field->max : SPEC_MAX_SERVERS))
        return reader_expected(reader, field, value, "a whole number up to %d, or a percentage up to %" PRId64 "%%",
                               SPEC_MAX_SERVERS, field->max);
    *(amount_t *)target = (amount_t){(uint32_t)number, percent};
    return true;
}

static bool read_signal(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"TERM", SIGTERM}, {"INT", SIGINT},   {"HUP", SIGHUP},   {"QUIT", SIGQUIT},
                   {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"KILL", SIGKILL}, {0}};
    const char *name = value->text + (strncasecmp(value->text, "SIG", 3) == 0 ? 3 : 0);
    int64_t number = 0;
    value_parse_number(value->text, 0, "", &number);
    for (size_t i = 0; signals[i].name; i++) {
        if (strcasecmp(name, signals[i].name) == 0 || number == signals[i].number) {
            *(int *)target = signals[i].number;
            return true;
        }
    }
    return reader_expected(reader, field, value, "SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 or SIGKILL");
}

typedef struct {
    const char *what;
    counter_spec_t *gauges;
    uint32_t *count, limit;
    int64_t max_capacity;
} gauge_table_t;

static bool read_gauges(reader_t *reader, const field_t *field, const node_t *value, gauge_table_t table)
{
    if (value->kind != NODE_MAP)
        return reader_expected(reader, field, value, "a map from each name to its capacity");
    if (value->count > table.limit)
        return reader_refuse(reader, value, "%zu %ss pass the limit of %u; remove some", value->count, table.what,
                             table.limit);
    bool is_whole = true;
    for (size_t i = 0; i < value->count; i++) {
        const entry_t *entry = &value->entries[i];
        counter_spec_t *gauge = &table.gauges[(*table.count)++];
        field_t capacity = {gauge->name, .size = sizeof gauge->capacity, .max = table.max_capacity, .example = "8"};
        is_whole &= value_take_name(reader, table.what, entry->key, gauge->name, sizeof gauge->name) &&
                    read_integer(reader, &capacity, entry->value, &gauge->capacity);
    }
    return is_whole;
}

static bool read_counters(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    fleet_spec_t *fleet = target;
    return read_gauges(
        reader, field, value,
        (gauge_table_t){"counter", fleet->counters, &fleet->counter_count, SPEC_MAX_COUNTERS, INT64_MAX});
}

static bool read_lists(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    fleet_spec_t *fleet = target;
    return read_gauges(
        reader, field, value,
        (gauge_table_t){"list", fleet->lists, &fleet->list_count, SPEC_MAX_LISTS, SPEC_MAX_LIST_CAPACITY});
}

static bool read_label_space(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    if (!read_size(reader, field, value, target))
        return false;
    if (value->text == field->preset && container_of(target, fleet_spec_t, label_space_bytes)->sdk == SDK_AGONES)
        *(uint64_t *)target = AGONES_LABEL_SPACE; /* its matchmakers describe a match in annotations */
    return *(uint64_t *)target <= (uint64_t)field->max || reader_expected(reader, field, value, "a size of at most 1M");
}

const char *const sdk_names[] = {
    [SDK_PADDOCK] = "paddock", [SDK_NONE] = "none", [SDK_AGONES] = "agones", [SDK_GSDK] = "gsdk", NULL};
static const char *const log_names[] = {"file", "journal", NULL};

#define FLEET(member) MEMBER(fleet_spec_t, member)

static const field_t timeout_fields[] = {
    {"start", read_duration, FLEET(timeouts.start_ms), .preset = "5m", .mistaken_for = "startup ready"},
    {"heartbeat", read_duration, FLEET(timeouts.heartbeat_ms), .preset = "15s", .mistaken_for = "health"},
    {"stop", read_duration, FLEET(timeouts.stop_ms), .preset = "30s", .mistaken_for = "shutdown"},
    {"release", read_duration, FLEET(timeouts.release_ms), .preset = "30s"},
    {"hold", read_duration, FLEET(timeouts.hold_ms), .preset = "60s"},
    {"join", read_duration, FLEET(timeouts.join_ms), .preset = "2m"},
    {"reconnect", read_duration, FLEET(timeouts.reconnect_ms), .preset = "30s"},
    {0},
};

static const field_t rollout_fields[] = {
    {"surge", read_amount, FLEET(surge), .max = 100, .preset = "25%", .mistaken_for = "maxSurge max_surge"},
    {"keep_old", read_duration, FLEET(keep_old_ms), .example = "10m"},
    {0},
};

static const field_t stop_fields[] = {
    {"command", read_text, FLEET(stop_command), .max = MAX_CONSOLE_LINE_BYTES, .example = "quit"},
    {"signal", read_signal, FLEET(stop_signal), .preset = "SIGTERM"},
    {0},
};

/* The first six rows depend on each other, in this order, and those of probes.c on the rows before them. */
static const field_t fleet_fields[] = {
    {"sdk", read_choice, FLEET(sdk), .choices = sdk_names, .preset = "paddock"},
    {"ports", read_ports, .preset = "game", .example = "[game, query]"},
    {"env_file", read_env_files, .example = "/etc/paddock/arena.env"},
    {"env", read_env, .example = "{MAP: harbour}", .mistaken_for = "environment"},
    {"workdir", read_workdir, .preset = ".", .example = "/opt/arena", .mistaken_for = "cwd dir directory working_dir"},
    {"command", read_command, .required = true, .example = "[/opt/arena/server, --port, $PADDOCK_PORT]",
     .mistaken_for = "cmd exec args program run"},
    {"count", read_integer, FLEET(max), .max = SPEC_MAX_SERVERS, .example = "4",
     .mistaken_for = "replicas instances numprocs processes servers"},
    {"standby", read_amount, FLEET(standby), .max = 99, .example = "4", .mistaken_for = "buffer warm min"},
    {"max", read_integer, FLEET(max), .max = SPEC_MAX_SERVERS, .example = "40", .mistaken_for = "max_servers"},
    {"shrink_after", read_duration, FLEET(shrink_after_ms), .preset = "1m"},
    {"version", read_line, FLEET(version), .example = "\"1.4.2\""},
    {"build_id", read_line, FLEET(build_id), .example = "85ffe8da-c82f-4035-86c5-9d2b5f42d6f6"},
    {"port_step", read_integer, FLEET(port_step), .max = UINT16_MAX, .example = "10"},
    {"slots", read_integer, FLEET(slots), .min = 1, .max = SPEC_MAX_SLOTS, .preset = "1"},
    {"counters", read_counters, .example = "{players: 8}"},
    {"lists", read_lists, .example = "{players: 8}"},
    {"label_space", read_label_space, FLEET(label_space_bytes), .max = 1 << 20, .preset = "2K"},
    {"labels", read_labels, .example = "{mode: ranked}"},
    {"seats", read_integer, FLEET(seats), .max = SPEC_MAX_SEATS, .example = "8", .mistaken_for = "max_players"},
    {"guests", read_boolean, FLEET(admits_guests), .example = "true"},
    {"reuse", read_boolean, FLEET(reuse), .example = "true"},
    {"persistent", read_boolean, FLEET(persistent), .example = "true"},
    {"max_matches", read_integer, FLEET(max_matches), .max = INT32_MAX, .example = "100"},
    {"max_age", read_duration, FLEET(max_age_ms), .example = "24h"},
    {"rollout", read_section, .fields = rollout_fields},
    {"timeouts", read_section, .fields = timeout_fields},
    {"stop", read_section, .fields = stop_fields},
    {"log", read_choice, FLEET(log_to_journal), .choices = log_names, .preset = "file"},
    {"ready", read_ready, .example = "{log: Server started, port: game}", .mistaken_for = "readiness readinessProbe"},
    {"health", read_health, .example = "{tcp: game}", .mistaken_for = "healthcheck liveness livenessProbe"},
    {"players", read_players, .example = "{a2s: query}", .mistaken_for = "query"},
    {"end_when_empty", read_end_when_empty, .example = "2m", .mistaken_for = "idle_timeout empty_timeout"},
    {"tty", read_tty, .example = "true", .mistaken_for = "pty terminal"},
    {"user", read_user, FLEET(resources.user), .example = "games"},
    {"memory", read_size, FLEET(resources.memory_bytes), .min = 1 << 20, .example = "2G", .mistaken_for = "mem"},
    {"cpu", read_cpu, .example = "1.5"},
    {"pin", read_pin, .example = "{cores: 1, from: 2-15}", .mistaken_for = "affinity cpuset"},
    {"nice", read_integer, FLEET(resources.nice), .min = -20, .max = 19, .example = "5"},
    {"open_files", read_integer, FLEET(resources.open_files), .min = 16, .max = 1 << 30, .example = "4096",
     .mistaken_for = "nofile"},
    {0},
};

static bool check_size(reader_t *reader, const fleet_spec_t *fleet, const fleet_source_t *source)
{
    const node_t *count = node_find(source->map, "count");
    const node_t *standby = node_find(source->map, "standby");
    const node_t *max = node_find(source->map, "max");
    if (count && (standby || max))
        return reader_refuse(reader, standby ? standby : max,
                             "fleet `%s` has both `count` and `%s`; keep `count`, or `standby` with `max` "
                             "(`count: null` takes back a merged one)",
                             fleet->name, standby ? "standby" : "max");
    if (standby && !max)
        return reader_refuse(reader, standby, "`standby` needs `max`; add the most processes to run, as in `max: 40`");
    if (max && !standby)
        return reader_refuse(reader, max, "`max` needs `standby`; add the free slots to keep, or use `count` alone");
    if (!count && !standby)
        return reader_refuse(reader, source->name,
                             "fleet `%s` has no `count`; write, for example, `count: 4`, or `standby` with `max`",
                             fleet->name);
    if (standby && fleet->persistent)
        return reader_refuse(reader, standby, "a persistent fleet is never allocated, so it cannot scale; use `count`");
    return true;
}

static bool check_seats(reader_t *reader, const fleet_spec_t *fleet, const node_t *map)
{
    const node_t *seats = node_find(map, "seats"), *guests = node_find(map, "guests");
    if (seats && (uint64_t)fleet->seats * fleet->slots > SPEC_MAX_SERVER_SEATS)
        return reader_refuse(reader, seats,
                             "%u slots of %u seats pass the limit of %d seats in a server; use fewer slots",
                             fleet->slots, fleet->seats, SPEC_MAX_SERVER_SEATS);
    if (guests && fleet->admits_guests && !seats)
        return reader_refuse(reader, guests, "`guests` needs `seats`; add the players in a match, as in `seats: 8`");
    return true;
}

/* The defaults that depend on other keys. */
static void fill_defaults(fleet_spec_t *fleet, const node_t *map)
{
    fleet->scales = node_find(map, "standby") != NULL;
    fleet->uses_data_dir |= fleet->persistent || fleet->sdk == SDK_GSDK;
    fleet->bridged |= fleet->sdk == SDK_AGONES || fleet->sdk == SDK_GSDK;
    const node_t *timeouts = node_find(map, "timeouts");
    fleet->join_timeout_is_set = timeouts && node_find(timeouts, "join");
    if (fleet->sdk == SDK_AGONES)
        agones_fill_defaults(fleet, timeouts);
    if (!node_find(map, "reuse"))
        fleet->reuse = fleet->sdk == SDK_PADDOCK || fleet->sdk == SDK_AGONES;
    if (!node_find(map, "port_step"))
        fleet->port_step = fleet->fixed_ports;
}

static bool read_fleet(reader_t *reader, fleet_spec_t *fleet, const fleet_source_t *source)
{
    loader_t *loader = reader->context;
    fleet->origin = loader->config;
    fleet->resources.user = loader->game_user;
    bool is_whole = value_take_name(reader, "fleet", source->name, fleet->name, sizeof fleet->name);
    if (!is_whole)
        snprintf(fleet->name, sizeof fleet->name, "%.*s", (int)sizeof fleet->name - 1, source->name->text);
    char title[sizeof fleet->name + sizeof "fleet ``"];
    snprintf(title, sizeof title, "fleet `%s`", fleet->name);

    fleet->env = arena_array(reader->arena, 1, sizeof *fleet->env);
    if (!fleet->env)
        return false;
    is_whole &= schema_read(reader, title, source->name->at, fleet_fields, source->map, fleet);
    fill_defaults(fleet, source->map);
    if (source->map->kind == NODE_MAP)
        is_whole &= check_size(reader, fleet, source) && check_seats(reader, fleet, source->map);
    if (is_whole && fleet->sdk == SDK_GSDK)
        is_whole = gsdk_complete_fleet(reader, fleet, source->map);
    return is_whole;
}

bool read_fleets(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    config_t *config = target;
    loader_t *loader = reader->context;
    if (value->kind == NODE_LIST && value->count == 0)
        return true;
    if (value->kind != NODE_MAP)
        return reader_expected(reader, field, value, "a map from each fleet's name to its settings");
    if (value->count > SPEC_MAX_FLEETS)
        return reader_refuse(reader, value->entries[SPEC_MAX_FLEETS].key,
                             "%zu fleets pass the limit of %d; spread them over several hosts", value->count,
                             SPEC_MAX_FLEETS);
    config->fleets = arena_array(reader->arena, value->count, sizeof *config->fleets);
    loader->sources = arena_array(loader->scratch, value->count, sizeof *loader->sources);
    if (!config->fleets || !loader->sources)
        return false;
    bool is_whole = true;
    for (size_t i = 0; i < value->count && !arena_failed(reader->arena) && !arena_failed(loader->scratch); i++) {
        fleet_source_t *source = &loader->sources[config->fleet_count++];
        *source = (fleet_source_t){.name = value->entries[i].key, .map = value->entries[i].value};
        is_whole &= read_fleet(reader, &config->fleets[i], source);
    }
    return is_whole;
}
