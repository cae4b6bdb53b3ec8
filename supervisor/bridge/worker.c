/* The bridge's event loop: the cell on one side, and a dialect on the other. */
#include "bridge/bridge.h"

#include "base/clock.h"
#include "base/duration.h"

#include <signal.h>

#include "http/timer.h"

enum {
    MAX_CONNECTIONS = 64,
    MAX_BODY_BYTES = 512 * 1024,
    IDLE_MS = 24 * 60 * 60 * 1000, /* some clients never reconnect */
    LINGER_CHECK_MS = 20,
};

typedef struct {
    bridge_t bridge;
    struct event *beat, *game_end;
    int64_t beat_ms; /* when it last fired */
} worker_t;

void bridge_note_health(bridge_t *bridge)
{
    bridge->health_ms = clock_monotonic_ms();
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    static paddock_event_t event;
    bridge_t *bridge = context;
    while (paddock_poll(&bridge->pd, &event) > 0)
        if (bridge->settings->dialect->hear)
            bridge->settings->dialect->hear(bridge, &event);
}

/* Silence counts only once the game is ready, and only while the bridge was awake to hear it. */
static void judge_health(worker_t *worker, int interval_ms)
{
    bridge_t *bridge = &worker->bridge;
    const int64_t now_ms = clock_monotonic_ms(), limit_ms = paddock_heartbeat_timeout_ms(&bridge->pd);
    const bool overslept = now_ms - worker->beat_ms > 2 * (int64_t)interval_ms;
    worker->beat_ms = now_ms;
    if (bridge->health_ms && (overslept || !(paddock_flags(&bridge->pd) & PADDOCK_IS_READY)))
        bridge->health_ms = now_ms;
    if (bridge->health_ms && limit_ms > 0 && now_ms - bridge->health_ms > limit_ms) {
        char cause[64];
        snprintf(cause, sizeof cause, "no heartbeat for %s", duration_format(limit_ms).text);
        paddock_fail(&bridge->pd, cause);
        bridge->health_ms = 0;
    }
}

static void on_beat(evutil_socket_t fd, short what, void *context)
{
    worker_t *worker = context;
    const int interval_ms = paddock_beat_interval_ms(&worker->bridge.pd);
    on_news(fd, what, &worker->bridge);
    judge_health(worker, interval_ms);
    timer_start(worker->beat, interval_ms);
}

/* A game behind a wrapper script outlives it while it saves, and may still call. */
static void on_game_end(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    worker_t *worker = context;
    bridge_t *bridge = &worker->bridge;
    if (paddock_flags(&bridge->pd) & PADDOCK_IS_STOPPING && kill(-bridge->settings->game, 0) == 0) {
        evtimer_assign(worker->game_end, bridge->base, on_game_end, worker);
        timer_start(worker->game_end, LINGER_CHECK_MS);
        return;
    }
    if (bridge->settings->dialect->finish)
        bridge->settings->dialect->finish(bridge);
    event_base_loopbreak(bridge->base);
}

static int serve_http(bridge_t *bridge, problem_t *problem)
{
    const dialect_t *dialect = bridge->settings->dialect;
    const listener_t *listener = &bridge->settings->listeners[LISTENER_HTTP];
    http_route_t *routes = calloc(dialect->route_count + admission_route_count, sizeof *routes);
    if (!routes)
        return problem_set(problem, "out of memory");
    for (size_t i = 0; i < dialect->route_count + admission_route_count; i++)
        routes[i] = i < dialect->route_count ? dialect->routes[i] : admission_routes[i - dialect->route_count];
    http_server_options_t options = {
        .routes = routes,
        .route_count = dialect->route_count + admission_route_count,
        .context = bridge,
        .max_body_bytes = MAX_BODY_BYTES,
        .max_connections = MAX_CONNECTIONS,
        .idle_ms = IDLE_MS,
        .idle_give_way = true, /* or a game that leaks connections would lose its heartbeat, and its match */
        .ignores_unknown_query = true,
        .authorize = guard_authorize,
        .refuse = guard_refuse,
        .guard = bridge,
    };
    if (dialect->configure_http)
        dialect->configure_http(&options);
    if (!http_server_new(bridge->base, listener->ipv4, &options, problem))
        return -1;
    return listener->ipv6 < 0 || http_server_new(bridge->base, listener->ipv6, &options, problem) ? 0 : -1;
}

static int start(worker_t *worker, problem_t *problem)
{
    bridge_t *bridge = &worker->bridge;
    const dialect_t *dialect = bridge->settings->dialect;
    const int mode = paddock_open(&bridge->pd);
    const int cell = mode < 0 ? mode : paddock_fd(&bridge->pd);
    if (cell < 0)
        return problem_set(problem, "cannot use the cell: %s", paddock_strerror(cell));
    bridge->base = event_base_new();
    if (!bridge->base)
        return problem_from_errno(problem, "cannot make an event loop");
    struct event *news = event_new(bridge->base, cell, EV_READ | EV_PERSIST, on_news, bridge);
    worker->beat = evtimer_new(bridge->base, on_beat, worker);
    worker->game_end = event_new(bridge->base, bridge->settings->game_pidfd, EV_READ, on_game_end, worker);
    if (!news || !worker->beat || !worker->game_end || event_add(news, NULL) < 0 ||
        event_add(worker->game_end, NULL) < 0)
        return problem_set(problem, "out of memory");
    if (serve_http(bridge, problem) < 0 || (dialect->start && dialect->start(bridge, problem) < 0))
        return -1;
    on_beat(-1, 0, worker); /* so that what is live has been heard before the first call is answered */
    return 0;
}

/* It ends with the process, so it frees nothing. */
int worker_run(const settings_t *settings)
{
    static worker_t worker;
    problem_t problem;
    worker.bridge.settings = settings;
    if (start(&worker, &problem) == 0)
        return event_base_dispatch(worker.bridge.base) < 0;
    bridge_say("%s", problem.text);
    return 1;
}
