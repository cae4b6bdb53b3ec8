/* The capacity report, /v1/capacity and /healthz */
#include "api/capacity.h"

#include "api/routes.h"
#include "base/clock.h"
#include "http/json.h"
#include "view/describe.h"

#define revision_of(node) container_of(node, revision_t, in_fleet)

typedef struct {
    const api_t *api;
    capacity_survey_t survey;
} report_t;

static uint32_t remaining(uint32_t limit, uint32_t used)
{
    return limit > used ? limit - used : 0;
}

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint64_t memory_headroom(const report_t *report)
{
    const uint64_t available = report->survey.available_memory, kept = report->api->core->spec.min_free_memory_bytes;
    return available > kept ? available - kept : 0;
}

/* As if no other fleet took any of the host's room. */
static uint32_t count_startable(const report_t *report, const fleet_t *fleet)
{
    const core_t *core = report->api->core;
    const fleet_spec_t *spec = fleet->spec;
    if (core_fleet_is_closed(core, fleet) || !memory_headroom(report))
        return 0;
    uint32_t count = remaining(spec->max, tally_processes(&fleet->tally) + fleet->saved.hold_count);
    if (core->spec.max_servers)
        count = smaller(count, remaining(core->spec.max_servers, core->processes));
    if (spec->port_count && !spec->fixed_ports)
        count = smaller(count, core->ports.free_count / spec->port_count);
    return count;
}

/* Games choose these numbers, so a sum stops at the largest there is. */
static int64_t add_up(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static void add_to_field(json_t *object, const char *name, int64_t amount)
{
    json_object_set_new(object, name, json_integer(add_up(json_integer_value(json_object_get(object, name)), amount)));
}

static void add_counter(json_t *owner, const char *name, paddock_counter_value_t value)
{
    json_t *counters = json_object_get(owner, "counters");
    if (!json_object_get(counters, name))
        json_object_set_new(counters, name, json_object());
    add_to_field(json_object_get(counters, name), "count", value.count);
    add_to_field(json_object_get(counters, name), "capacity", value.capacity);
}

static void add_counters(const api_t *api, const revision_t *revision, json_t *fleet, json_t *version)
{
    const fleet_spec_t *spec = revision->spec;
    paddock_counter_value_t sums[PADDOCK_MAX_COUNTERS] = {0}, values[PADDOCK_MAX_COUNTERS];
    if (!spec->counter_count)
        return;
    list_for_each (node, &revision->servers) {
        const server_t *server = container_of(node, server_t, in_revision);
        const uint32_t count = server->has_exited ? 0 : api->services->read_counters(api->context, server, values);
        for (uint32_t i = 0; i < count; i++)
            sums[i] = (paddock_counter_value_t){add_up(sums[i].count, values[i].count),
                                                add_up(sums[i].capacity, values[i].capacity)};
    }
    for (uint32_t i = 0; i < spec->counter_count; i++) {
        add_counter(fleet, spec->counters[i].name, sums[i]);
        add_counter(version, spec->counters[i].name, sums[i]);
    }
}

/* Revisions that have the same version share an entry. Borrowed from `versions`. */
static json_t *find_version(const report_t *report, json_t *versions, const revision_t *revision)
{
    json_t *name = json_printable(revision->spec->version);
    for (size_t i = 0; i < json_array_size(versions); i++) {
        if (json_equal(json_object_get(json_array_get(versions, i), "version"), name)) {
            json_decref(name);
            return json_array_get(versions, i);
        }
    }
    const bool is_current = revision == revision->fleet->current;
    json_t *version =
        JSON_OBJECT_OF({"version", name}, {"slots", json_integer(revision->spec->slots)},
                       {"seats", json_integer(revision->spec->seats)},
                       {"can_start", json_integer(is_current ? count_startable(report, revision->fleet) : 0)},
                       {"start_ms", json_null()}, {"counters", json_object()});
    return json_array_append_new(versions, version) == 0 ? version : NULL;
}

static void add_revision(const report_t *report, const revision_t *revision, json_t *fleet)
{
    const api_t *api = report->api;
    json_t *version = find_version(report, json_object_get(fleet, "versions"), revision);
    for (server_state_t state = 0; state < SERVER_STATE_COUNT; state++)
        add_to_field(version, state == SERVER_EXITED ? "waiting" : server_state_name(state),
                     revision->tally.in_state[state]);
    add_to_field(version, "free_slots", revision->tally.free_slots);
    add_to_field(version, "free_seats", revision->tally.seating.free);
    add_to_field(version, "held_seats", revision->tally.seating.held);
    add_to_field(version, "taken_seats", revision->tally.seating.taken);
    add_to_field(version, "open_seats", revision->tally.seating.open);
    add_counters(api, revision, fleet, version);

    /* The newest revision that has started a server speaks for its version, and for the fleet. */
    const int64_t start_ms = api->services->typical_start_ms(api->context, revision);
    if (start_ms && json_is_null(json_object_get(version, "start_ms")))
        json_object_set_new(version, "start_ms", json_integer(start_ms));
    if (start_ms && json_is_null(json_object_get(fleet, "start_ms")))
        json_object_set_new(fleet, "start_ms", json_integer(start_ms));
}

static json_t *render_fleet(const report_t *report, const fleet_t *fleet)
{
    paddock_board_fleet_t row;
    report->api->services->fleet_row(report->api->context, fleet, &row);
    json_t *object = JSON_EXTEND(describe_fleet(&row), {"slots", json_integer(fleet->current->spec->slots)},
                                 {"seats", json_integer(fleet->current->spec->seats)},
                                 {"can_start", json_integer(count_startable(report, fleet))}, {"start_ms", json_null()},
                                 {"counters", json_object()}, {"versions", json_array()});
    list_for_each (node, &fleet->revisions)
        add_revision(report, revision_of(node), object);
    return object;
}

static json_t *render_fleets(const report_t *report)
{
    json_t *fleets = json_array();
    list_for_each (node, &report->api->core->fleets) {
        if (json_array_append_new(fleets, render_fleet(report, container_of(node, fleet_t, in_host))) < 0) {
            json_decref(fleets);
            return NULL;
        }
    }
    return fleets;
}

static json_t *render_host(const report_t *report)
{
    const capacity_survey_t *survey = &report->survey;
    const bool knows_memory = survey->available_memory != UINT64_MAX;
    json_t *idle = survey->idle_cores < 0 ? json_null() : json_integer((json_int_t)(survey->idle_cores * 1000));
    return JSON_EXTEND(
        describe_host(&survey->host), {"cpu_millicores", json_integer(survey->cores * 1000LL)},
        {"cpu_headroom_millicores", idle},
        {"memory_headroom_bytes", knows_memory ? json_integer((json_int_t)memory_headroom(report)) : json_null()},
        {"free_ports", json_integer(report->api->core->ports.free_count)});
}

json_t *capacity_report(const api_t *api, const capacity_options_t *options)
{
    report_t report = {.api = api};
    api->services->survey(api->context, &report.survey);
    return JSON_OBJECT_OF(
        {"format", json_integer(CAPACITY_FORMAT)}, {"sequence", json_integer((json_int_t)report.survey.sequence)},
        {"unix_ms", json_integer(clock_unix_ms())}, {"lifetime_ms", json_integer(options->lifetime_ms)},
        {"last", options->last ? json_string(options->last) : json_null()}, {"host", render_host(&report)},
        {"fleets", render_fleets(&report)});
}

void route_capacity(http_request_t *request, void *context)
{
    const capacity_options_t options = {.lifetime_ms = CAPACITY_DEFAULT_LIFETIME_MS};
    http_reply_json(request, 200, capacity_report(context, &options));
}

void route_health(http_request_t *request, void *context)
{
    const api_t *api = context;
    http_reply_json(request, 200,
                    json_pack("{s:s, s:b}", "status", "ok", "draining", core_host_is_draining(api->core)));
}
