/* The API's JSON for allocations and servers. Each returns a new reference. */
#pragma once

#include "api/api.h"

json_t *api_render_ports(const server_t *server);

/* With secrets: its key, its context and the tickets of seats that are held. */
json_t *api_render_allocation(const api_t *api, const allocation_t *allocation, bool with_secrets);

/* The allocation, with `seats` for the caller's own party alone. */
json_t *api_render_placement(const api_t *api, const placement_t *placement);

/* {counters, lists, labels, annotations}, read from the cell now. */
static inline json_t *api_render_server_data(const api_t *api, const server_t *server)
{
    return api->services->render_data(api->context, server);
}
