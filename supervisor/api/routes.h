/* The handlers. The context of each is the api_t. */
#pragma once

#include "api/api.h"

http_handler_t route_allocate, route_list_allocations, route_get_allocation, route_release;
http_handler_t route_hold_seats, route_withdraw_hold, route_hint_standby;
http_handler_t route_allocate_for_agones, route_allocate_for_thundernetes;
http_handler_t route_health, route_capacity;
http_handler_t route_list_servers, route_get_server, route_events, route_metrics, route_page;
http_handler_t route_reload, route_stop, route_start, route_restart, route_drain, route_undrain, route_console,
    route_upgrade;
