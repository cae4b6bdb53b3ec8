/* /v1/allocations */
#include "api/routes.h"

#include "base/clock.h"
#include "http/json.h"

static json_t *render_ports(const server_t *server)
{
    const fleet_spec_t *spec = server->revision->spec;
    json_t *ports = json_object();
    for (uint32_t i = 0; i < spec->port_count; i++)
        json_object_set_new(ports, spec->ports[i].name, json_integer(server->saved.ports[i]));
    return ports;
}

static json_t *render_allocation(const api_t *api, const allocation_t *allocation)
{
    const server_t *server = allocation->server;
    const fleet_spec_t *spec = server->revision->spec;
    json_t *object = json_pack(
        "{s:s, s:s, s:s, s:s, s:i, s:s, s:o, s:o, s:I}", "id", allocation->saved.id, "fleet", spec->name, "version",
        spec->version, "server", server->id, "slot", (int)allocation->saved.slot, "address", api->host->address, "port",
        spec->port_count ? json_integer(server->saved.ports[0]) : json_null(), "ports", render_ports(server),
        "since_unix_ms", (json_int_t)(allocation->saved.since_ms + api->host->unix_offset_ms));
    if (allocation->key[0])
        json_object_set_new(object, "key", json_string(allocation->key));
    if (allocation->context[0])
        json_object_set_new(object, "context", json_string(allocation->context));
    return object;
}

/* For the routes that a read-only token may call. Whatever lets a caller into a match must be removed here. */
static json_t *withhold_secrets(const http_request_t *request, json_t *allocation)
{
    if (!http_has_scope(request, HTTP_SCOPE_FULL)) {
        json_object_del(allocation, "key");
        json_object_del(allocation, "context");
    }
    return allocation;
}

static int read_request(const json_t *body, allocation_request_t *request, problem_t *problem)
{
    if (json_read_text(body, "fleet", FIELD_REQUIRED, 256, &request->fleet, problem) < 0 ||
        json_read_text(body, "key", FIELD_OPTIONAL, ALLOCATION_MAX_KEY, &request->key, problem) < 0 ||
        json_read_text(body, "context", FIELD_OPTIONAL, ALLOCATION_MAX_CONTEXT, &request->context, problem) < 0)
        return -1;
    if (request->key)
        request->fingerprint = hash_text(hash_text(0, request->fleet), request->context ? request->context : "");
    return 0;
}

void route_allocate(http_request_t *request, void *context)
{
    static const struct {
        int status;
        const char *code;
    } answers[] = {
        [ALLOCATE_DONE] = {201, NULL},
        [ALLOCATE_REPEATED] = {200, NULL},
        [ALLOCATE_UNKNOWN_FLEET] = {404, "unknown_fleet"},
        [ALLOCATE_KEY_CONFLICT] = {409, "key_conflict"},
        [ALLOCATE_NO_CAPACITY] = {429, "no_capacity"},
        [ALLOCATE_FAILED] = {503, "unavailable"},
    };
    api_t *api = context;
    const json_t *body = http_body_object(request, (const char *const[]){"fleet", "key", "context", NULL});
    if (!body)
        return;
    allocation_request_t wanted = {0};
    problem_t problem;
    if (read_request(body, &wanted, &problem) < 0) {
        http_reply_invalid(request, &problem);
        return;
    }
    allocation_t *allocation = NULL;
    const allocate_result_t result = core_allocate(api->core, &wanted, &allocation, clock_monotonic_ms(), &problem);
    if (answers[result].code)
        http_reply_error(request, answers[result].status, answers[result].code, "%s", problem.text);
    else
        http_reply_json(request, answers[result].status, render_allocation(api, allocation));
}

static void list_server(const api_t *api, const http_request_t *request, const server_t *server, json_t *list)
{
    for (uint32_t slot = 0; slot < server->revision->spec->slots; slot++) {
        const allocation_t *allocation = server->slots[slot].allocation;
        if (allocation && !allocation_is_released(allocation))
            json_array_append_new(list, withhold_secrets(request, render_allocation(api, allocation)));
    }
}

void route_list_allocations(http_request_t *request, void *context)
{
    const api_t *api = context;
    json_t *list = json_array();
    list_for_each (node, &api->core->fleets) {
        const fleet_t *fleet = container_of(node, fleet_t, in_host);
        for (uint32_t index = 0; index < fleet->place_count; index++)
            if (fleet->places[index].server)
                list_server(api, request, fleet->places[index].server, list);
    }
    http_reply_json(request, 200, json_pack("{s:o}", "allocations", list));
}

static allocation_t *find_or_refuse(const api_t *api, http_request_t *request)
{
    const char *id = http_parameter(request, "id");
    allocation_t *allocation = core_find_allocation(api->core, id);
    if (!allocation)
        http_reply_error(request, 404, "unknown_allocation", "there is no allocation \"%.100s\"; it may have ended",
                         id);
    return allocation;
}

void route_get_allocation(http_request_t *request, void *context)
{
    const allocation_t *allocation = find_or_refuse(context, request);
    if (allocation)
        http_reply_json(request, 200, withhold_secrets(request, render_allocation(context, allocation)));
}

void route_release(http_request_t *request, void *context)
{
    api_t *api = context;
    allocation_t *allocation = find_or_refuse(api, request);
    if (!allocation)
        return;
    core_release(api->core, allocation, clock_monotonic_ms());
    http_reply_empty(request, 204);
}
