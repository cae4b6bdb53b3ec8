/* Places orders, first come first served. One that may wait stays in line until there is room, and counts as demand. */
#include "api/order.h"

#include "base/clock.h"

#include <stdlib.h>

enum {
    RETRY_MS = 100 /* counters and labels change without notice */
};

typedef struct {
    list_t in_line;
    api_t *api;
    order_t order;
    int64_t until_ms;
} waiter_t;

static void leave_line(waiter_t *waiter)
{
    waiter->api->line_has_changed = true;
    list_remove(&waiter->in_line);
    arena_free(waiter->order.arena);
    free(waiter);
}

static void on_caller_gone(void *waiter)
{
    leave_line(waiter);
}

static fleet_t *fleet_to_wait_for(const api_t *api, const order_t *order)
{
    fleet_t *fleet = order->wanted.fleet ? core_find_fleet(api->core, order->wanted.fleet) : NULL;
    return fleet && !core_fleet_is_closed(api->core, fleet) && !fleet->spec->persistent ? fleet : NULL;
}

/* False if the order is to wait. */
static bool try_order(api_t *api, const order_t *order, bool may_wait, int64_t now_ms)
{
    placement_t placement;
    problem_t problem;
    const allocate_result_t result = core_place(api->core, &order->wanted, &placement, now_ms, &problem);
    if (result == ALLOCATE_NO_CAPACITY && may_wait && fleet_to_wait_for(api, order))
        return false;
    order->reply(api, order, result, &placement, &problem);
    return true;
}

static void declare_demand(api_t *api)
{
    core_forget_demand(api->core);
    list_for_each (node, &api->line) {
        const order_t *order = &container_of(node, waiter_t, in_line)->order;
        fleet_t *fleet = fleet_to_wait_for(api, order);
        if (fleet && request_takes_a_free_slot(&order->wanted))
            core_add_demand(api->core, fleet);
    }
    api->line_has_changed = false;
}

static void serve_line(api_t *api, int64_t now_ms)
{
    api->serve_line_at_ms = now_ms + RETRY_MS;
    api->offers_seen = api->core->offers;
    list_for_each_safe (node, &api->line) {
        waiter_t *waiter = container_of(node, waiter_t, in_line);
        const order_t *order = &waiter->order;
        if (http_caller_has_gone(order->request))
            continue; /* the server is about to notice too */
        if (try_order(api, order, now_ms < waiter->until_ms, now_ms))
            leave_line(waiter);
        else
            api->serve_line_at_ms = sooner(api->serve_line_at_ms, waiter->until_ms);
    }
}

int64_t api_step(api_t *api, int64_t now_ms)
{
    if (!list_is_empty(&api->line) && (api->offers_seen != api->core->offers || now_ms >= api->serve_line_at_ms))
        serve_line(api, now_ms);
    if (api->line_has_changed)
        declare_demand(api);
    return list_is_empty(&api->line) ? NEVER : api->serve_line_at_ms;
}

void order_place(api_t *api, order_t *order)
{
    const int64_t now_ms = clock_monotonic_ms();
    api_step(api, now_ms);
    waiter_t *waiter = order->wait_ms ? malloc(sizeof *waiter) : NULL;
    if (try_order(api, order, waiter != NULL, now_ms) || !waiter) {
        arena_free(order->arena);
        free(waiter);
        return;
    }
    *waiter = (waiter_t){.api = api, .order = *order, .until_ms = now_ms + order->wait_ms};
    api->serve_line_at_ms =
        sooner(list_is_empty(&api->line) ? now_ms + RETRY_MS : api->serve_line_at_ms, waiter->until_ms);
    api->offers_seen = api->core->offers;
    api->line_has_changed = true;
    list_append(&api->line, &waiter->in_line);
    http_defer(order->request, on_caller_gone, waiter);
}
