/* Answers a GSDK game's heartbeats. The SDK only polls, so one that stands by is held until there is news for it. */
#include "bridge/gsdk.h"

#include "base/clock.h"
#include "base/text.h"
#include "http/json.h"
#include "http/timer.h"

enum {
    INTERVAL_MS = 1000,
    QUICK_INTERVAL_MS = 100,
    LONGEST_HOLD_MS = 60 * 1000,  /* C# gives up after 100 s */
    HOLD_IN_TIMEOUTS = 4,         /* a hang goes unseen during a hold, so it shrinks with timeouts.heartbeat */
    RESTART_GRACE_MS = 35 * 1000, /* Unity is silent for 30 s after a call that failed */
    MAINTENANCE_NOTICE_S = 15 * 60,
};

/* What the cell cannot tell of the conversation so far. The keeper shares it, so it outlives a worker. */
typedef struct {
    gsdk_client_t client;
    bool had_match, is_over, knows_of_drain, is_unhealthy;
} memory_t;

typedef struct {
    bridge_t *bridge;
    memory_t *memory;
    json_t *session;       /* of the live allocation, or NULL */
    http_request_t *held;  /* a StandingBy heartbeat, or NULL */
    struct event *silence; /* ends a hold, or the grace after a restart */
} agent_t;

static void reply(agent_t *agent, http_request_t *request, gsdk_state_t state)
{
    const paddock_t *pd = &agent->bridge->pd;
    const int flags = paddock_flags(pd);
    const bool terminates = flags & PADDOCK_IS_STOPPING && state < GSDK_TERMINATING;
    const bool activates = !terminates && state == GSDK_STANDING_BY && agent->session;
    const bool hurries = state == GSDK_STANDING_BY && !activates && agent->memory->client == GSDK_QUICK;
    const char *operation = activates ? "Active" : "Continue";
    json_t *answer =
        json_pack("{s:s, s:i, s:O*}", "operation", terminates ? "Terminate" : operation, "nextHeartbeatIntervalMs",
                  hurries ? QUICK_INTERVAL_MS : INTERVAL_MS, "sessionConfig", activates ? agent->session : NULL);
    /* Once for each drain, because several SDKs call the game back on every reply that has it. */
    const bool drains = flags & PADDOCK_IS_DRAINING && !(flags & PADDOCK_IS_STOPPING) && state == GSDK_ACTIVE;
    if (drains && !agent->memory->knows_of_drain)
        gsdk_add_maintenance(answer, paddock_id(pd), clock_unix_ms() / 1000 + MAINTENANCE_NOTICE_S);
    agent->memory->knows_of_drain |= drains;

    char *text = json_dumps(answer, JSON_COMPACT | JSON_ENSURE_ASCII); /* Unreal takes characters for bytes */
    if (text)
        http_reply_text(request, 200, "application/json", text, strlen(text));
    else
        http_reply_json(request, 500, NULL);
    free(text);
    json_decref(answer);
}

/* The game is not judged until the timer, or its next heartbeat, has noted its health again. */
static void excuse_silence(agent_t *agent, int limit_ms)
{
    agent->bridge->health_ms = 0;
    timer_start(agent->silence, limit_ms);
}

static void end_silence(agent_t *agent)
{
    http_request_t *held = agent->held;
    agent->held = NULL;
    evtimer_del(agent->silence);
    bridge_note_health(agent->bridge);
    if (held)
        reply(agent, held, GSDK_STANDING_BY);
}

static void on_silence_over(evutil_socket_t fd, short what, void *agent)
{
    (void)fd;
    (void)what;
    end_silence(agent);
}

/* It has timed out, so it is not the client that we took it for. */
static void on_caller_gone(void *context)
{
    agent_t *agent = context;
    agent->held = NULL;
    agent->memory->client = GSDK_PLAIN;
    end_silence(agent);
}

static void hold(agent_t *agent, http_request_t *request)
{
    const int64_t limit_ms = (int64_t)paddock_heartbeat_timeout_ms(&agent->bridge->pd) * HOLD_IN_TIMEOUTS;
    agent->held = request;
    http_defer(request, on_caller_gone, agent);
    excuse_silence(agent, limit_ms > 0 && limit_ms < LONGEST_HOLD_MS ? (int)limit_ms : LONGEST_HOLD_MS);
}

/* Several SDKs say Unhealthy whenever the game has no health callback, so it is shown and never acted on. */
static void record_health(agent_t *agent, bool is_unhealthy)
{
    if (is_unhealthy == agent->memory->is_unhealthy)
        return;
    agent->memory->is_unhealthy = is_unhealthy;
    paddock_annotation_set(&agent->bridge->pd, "gsdk/health", is_unhealthy ? "Unhealthy" : NULL);
    bridge_say("the game reports that it is %s", is_unhealthy ? "Unhealthy" : "Healthy");
}

static void set_players(paddock_t *pd, uint32_t players)
{
    paddock_counter_set(pd, paddock_counter(pd, "players"), players);
}

static void follow(agent_t *agent, const gsdk_heartbeat_t *heartbeat)
{
    paddock_t *pd = &agent->bridge->pd;
    memory_t *memory = agent->memory;
    const int flags = paddock_flags(pd);
    const bool is_leaving = heartbeat->state >= GSDK_TERMINATING;
    record_health(agent, heartbeat->is_unhealthy);
    set_players(pd, memory->is_over ? 0 : heartbeat->players);
    if (is_leaving && !(flags & (PADDOCK_IS_SHUT_DOWN | PADDOCK_IS_STOPPING)))
        paddock_shutdown(pd);
    if (!is_leaving && heartbeat->state >= GSDK_STANDING_BY && !(flags & PADDOCK_IS_READY))
        paddock_ready(pd);
    /* Go's SDK lets a game start a match of its own. */
    if (heartbeat->state == GSDK_ACTIVE && !memory->had_match && !(flags & PADDOCK_IS_ALLOCATED))
        memory->had_match = paddock_allocate(pd) >= 0;
}

static agent_t *find_or_refuse(bridge_t *bridge, http_request_t *request)
{
    if (strcmp(http_parameter(request, "id"), paddock_id(&bridge->pd)) == 0)
        return bridge->state;
    http_reply_error(request, 404, "unknown_server", "this bridge serves only %s", paddock_id(&bridge->pd));
    return NULL;
}

static void route_heartbeat(http_request_t *request, void *bridge)
{
    agent_t *agent = find_or_refuse(bridge, request);
    if (!agent)
        return;
    if (agent->held) /* it does not wait for its replies */
        agent->memory->client = GSDK_PLAIN;
    else if (agent->memory->client == GSDK_UNNAMED)
        agent->memory->client = gsdk_client_of_agent(http_header(request, "User-Agent"));
    end_silence(agent);

    size_t length;
    const char *bytes = http_body_bytes(request, &length);
    gsdk_heartbeat_t heartbeat;
    problem_t problem;
    if (gsdk_parse_heartbeat(bytes, length, &heartbeat, &problem) < 0) {
        http_reply_invalid(request, &problem);
        return;
    }
    follow(agent, &heartbeat);
    if (heartbeat.state == GSDK_STANDING_BY && agent->memory->client == GSDK_PATIENT && !agent->session &&
        !(paddock_flags(&agent->bridge->pd) & PADDOCK_IS_STOPPING))
        hold(agent, request);
    else
        reply(agent, request, heartbeat.state);
}

static void route_info(http_request_t *request, void *bridge)
{
    const agent_t *agent = find_or_refuse(bridge, request);
    const json_t *body = agent ? http_body_object(request, NULL) : NULL;
    if (!body)
        return;
    agent->memory->client = gsdk_client_of_flavor(json_string_value(json_get_any_case(body, "Flavor")));
    http_reply_empty(request, 200);
}

static json_t *list_seated(const paddock_t *pd, int slot)
{
    json_t *players = json_array();
    paddock_admission_t seated;
    for (int seat = 0; seat < paddock_seats(pd); seat++)
        if (paddock_seat(pd, slot, seat, &seated) > PADDOCK_SEAT_FREE)
            json_array_append_new(players, json_string(seated.player));
    return players;
}

static void hear(bridge_t *bridge, const paddock_event_t *event)
{
    agent_t *agent = bridge->state;
    switch (event->type) {
    case PADDOCK_EVENT_ALLOCATED:
        agent->memory->had_match = true;
        json_decref(agent->session);
        agent->session = gsdk_session(event->allocation, event->context, list_seated(&bridge->pd, event->slot));
        break;
    case PADDOCK_EVENT_RELEASED: /* Terminate is the only way to tell the game, and players would hold that up */
        agent->memory->had_match = agent->memory->is_over = true;
        json_decref(agent->session);
        agent->session = NULL;
        set_players(&bridge->pd, 0);
        paddock_end(&bridge->pd, event->allocation);
        return;
    case PADDOCK_EVENT_UNDRAIN:
        agent->memory->knows_of_drain = false;
        return;
    case PADDOCK_EVENT_STOP:
        break;
    default:
        return;
    }
    if (agent->held)
        end_silence(agent);
}

static int prepare(settings_t *settings, paddock_t *pd, problem_t *problem)
{
    settings->prepared = mmap(NULL, sizeof(memory_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (settings->prepared == MAP_FAILED)
        return problem_from_errno(problem, "cannot map the bridge's memory");
    return gsdk_set_up(settings, pd, problem);
}

static int start(bridge_t *bridge, problem_t *problem)
{
    static agent_t agent;
    agent = (agent_t){.bridge = bridge, .memory = bridge->settings->prepared};
    agent.silence = evtimer_new(bridge->base, on_silence_over, &agent);
    if (!agent.silence)
        return problem_set(problem, "out of memory");
    bridge->state = &agent;
    if (paddock_flags(&bridge->pd) & PADDOCK_IS_READY)
        excuse_silence(&agent, RESTART_GRACE_MS);
    return 0;
}

static void finish(bridge_t *bridge)
{
    const agent_t *agent = bridge->state;
    json_decref(agent->session);
    event_free(agent->silence);
}

static const http_route_t routes[] = {
    {"PATCH", "/v1/sessionHosts/:id", route_heartbeat, HTTP_SCOPE_FULL},
    {"POST", "/v1/sessionHosts/:id/heartbeats", route_heartbeat, HTTP_SCOPE_FULL},
    {"POST", "/v1/metrics/:id/gsdkinfo", route_info, HTTP_SCOPE_FULL},
};

const dialect_t dialect_gsdk = {
    .name = "gsdk",
    .routes = routes,
    .route_count = COUNT_OF(routes),
    .prepare = prepare,
    .start = start,
    .hear = hear,
    .finish = finish,
};
