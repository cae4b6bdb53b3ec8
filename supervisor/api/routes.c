#include "api/routes.h"

#include "base/text.h"

static const http_route_t routes[] = {
    {"POST", "/v1/allocations", route_allocate},
    {"DELETE", "/v1/allocations/:id", route_release},
    {"GET", "/healthz", route_health},
    {"GET", "/v1/allocations", route_list_allocations},
    {"GET", "/v1/allocations/:id", route_get_allocation},
    {"GET", "/v1/capacity", route_capacity},
    {"POST", "/v1/reload", route_reload},
    {"POST", "/v1/stop", route_stop},
    {"POST", "/v1/start", route_start},
    {"POST", "/v1/restart", route_restart},
    {"POST", "/v1/drain", route_drain},
    {"POST", "/v1/undrain", route_undrain},
    {"POST", "/v1/console", route_console},
    {"POST", "/v1/upgrade", route_upgrade},
};

http_server_t *api_serve(api_t *api, struct event_base *base, int listening_fd, problem_t *problem)
{
    const http_server_options_t options = {.routes = routes, .route_count = COUNT_OF(routes), .context = api};
    return http_server_new(base, listening_fd, &options, problem);
}
