#include "config/loader.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_CONSOLE_LINE_BYTES = 1024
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

static bool read_counters(reader_t *reader, const field_t *field, const node_t *value, void *target)
{
    fleet_spec_t *fleet = target;
    if (value->kind != NODE_MAP)
        return reader_expected(reader, field, value, "a map from each name to its capacity");
    if (value->count > SPEC_MAX_COUNTERS)
        return reader_refuse(reader, value, "%zu counters pass the limit of %d; remove some", value->count,
                             SPEC_MAX_COUNTERS);
    bool is_whole = true;
    for (size_t i = 0; i < value->count; i++) {
        const entry_t *entry = &value->entries[i];
        counter_spec_t *counter = &fleet->counters[fleet->counter_count++];
        field_t capacity = {counter->name, .size = sizeof counter->capacity, .max = INT64_MAX, .example = "8"};
        is_whole &= value_take_name(reader, "counter", entry->key, counter->name, sizeof counter->name) &&
                    read_integer(reader, &capacity, entry->value, &counter->capacity);
    }
    return is_whole;
}

static const char *const sdk_names[] = {[SDK_PADDOCK] = "paddock", [SDK_NONE] = "none", NULL};
static const char *const log_names[] = {"file", "journal", NULL};

#define FLEET(member) MEMBER(fleet_spec_t, member)

static const field_t timeout_fields[] = {
    {"start", read_duration, FLEET(timeouts.start_ms), .preset = "5m", .mistaken_for = "startup ready"},
    {"heartbeat", read_duration, FLEET(timeouts.heartbeat_ms), .preset = "15s", .mistaken_for = "health"},
    {"stop", read_duration, FLEET(timeouts.stop_ms), .preset = "30s", .mistaken_for = "shutdown"},
    {"release", read_duration, FLEET(timeouts.release_ms), .preset = "30s"},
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

/* The first five rows depend on each other, in this order. */
static const field_t fleet_fields[] = {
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
    {"sdk", read_choice, FLEET(sdk), .choices = sdk_names, .preset = "paddock"},
    {"port_step", read_integer, FLEET(port_step), .max = UINT16_MAX, .example = "10"},
    {"slots", read_integer, FLEET(slots), .min = 1, .max = SPEC_MAX_SLOTS, .preset = "1"},
    {"counters", read_counters, .example = "{players: 8}"},
    {"reuse", read_boolean, FLEET(reuse), .example = "true"},
    {"persistent", read_boolean, FLEET(persistent), .example = "true"},
    {"max_matches", read_integer, FLEET(max_matches), .max = INT32_MAX, .example = "100"},
    {"max_age", read_duration, FLEET(max_age_ms), .example = "24h"},
    {"rollout", read_section, .fields = rollout_fields},
    {"timeouts", read_section, .fields = timeout_fields},
    {"stop", read_section, .fields = stop_fields},
    {"log", read_choice, FLEET(log_to_journal), .choices = log_names, .preset = "file"},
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

/* The defaults that depend on other keys. */
static void fill_defaults(fleet_spec_t *fleet, const node_t *map)
{
    fleet->scales = node_find(map, "standby") != NULL;
    fleet->uses_data_dir |= fleet->persistent;
    if (!node_find(map, "reuse"))
        fleet->reuse = fleet->sdk == SDK_PADDOCK;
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
        is_whole &= check_size(reader, fleet, source);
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
