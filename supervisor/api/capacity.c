/* /v1/capacity and /healthz */
#include "api/routes.h"

#include "http/json.h"

static json_t *render_fleet(const fleet_t *fleet)
{
    char problem[300];
    core_describe_problem(fleet, problem, sizeof problem);
    json_t *object =
        json_pack("{s:s, s:s, s:i, s:i}", "name", fleet->saved.name, "version", fleet->current->spec->version,
                  "revision", (int)fleet->current->saved.number, "wanted", (int)fleet->wanted);
    for (server_state_t state = 0; state < SERVER_STATE_COUNT; state++)
        json_object_set_new(object, state == SERVER_EXITED ? "waiting" : server_state_name(state),
                            json_integer(fleet->tally.in_state[state]));
    json_object_set_new(object, "free_slots", json_integer(fleet->tally.free_slots));
    json_object_set_new(object, "problem", problem[0] ? json_printable(problem) : json_null());
    return object;
}

void route_capacity(http_request_t *request, void *context)
{
    const api_t *api = context;
    const api_host_t *host = api->host;
    json_t *fleets = json_array();
    list_for_each (node, &api->core->fleets)
        json_array_append_new(fleets, render_fleet(container_of(node, fleet_t, in_host)));
    http_reply_json(request, 200,
                    json_pack("{s:{s:s, s:s, s:s, s:s, s:i, s:b}, s:o}", "host", "name", host->name, "address",
                              host->address, "region", host->region, "start_id", host->start_id, "pid", host->pid,
                              "draining", core_host_is_draining(api->core), "fleets", fleets));
}

void route_health(http_request_t *request, void *context)
{
    const api_t *api = context;
    http_reply_json(request, 200,
                    json_pack("{s:s, s:b}", "status", "ok", "draining", core_host_is_draining(api->core)));
}
