/* A game with no SDK: probes say when it is ready, whether it is well and how many are playing. */
#include "bridge/probe.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"

enum {
    FIRST_PAUSE_MS = 50,     /* between tries for readiness */
    LONGEST_PAUSE_MS = 1000, /* likewise, and while health is failing */
    HEALTH_EVERY_MS = 5000,
    PLAYERS_EVERY_MS = 2000,
};

typedef struct {
    char allocation[PADDOCK_ALLOCATION_SIZE]; /* "" if the slot has none */
    int64_t empty_since_ms;                   /* 0 unless every query since then has found nobody */
} match_t;

typedef struct {
    check_t ready, health, players;
    int64_t ready_pause_ms;
    int64_t failing_since_ms; /* 0 while it is well */
    bool has_told_of_failure, players_are_unknown;
    int slots;
    match_t matches[];
} watch_t;

static watch_t *watch_of(const check_t *check)
{
    return check->bridge->state;
}

static void say_failure(const check_t *check, const char *news)
{
    const probe_t *probe = check->failed;
    char port[16] = "";
    if (probe->port)
        snprintf(port, sizeof port, " (%u)", probe->port);
    bridge_say("%s %s.%s `%.500s`%s: %s", news, check->section, probe->kind->name, probe->value, port, check->failure);
}

static void watch_ready_game(watch_t *watch)
{
    if (watch->health.count) {
        if (watch->health.probes[0].kind == &probe_log)
            probe_log_skip_to_end(&watch->health.probes[0]);
        check_run_after(&watch->health, 0);
    }
    if (watch->players.count)
        check_run_after(&watch->players, 0);
}

static void on_ready_round(check_t *check)
{
    watch_t *watch = watch_of(check);
    if (!check->failed) {
        paddock_ready(&check->bridge->pd);
        watch_ready_game(watch);
        return;
    }
    if (!check->failed->was_announced) {
        say_failure(check, "waiting for");
        watch->ready_pause_ms = FIRST_PAUSE_MS; /* one stage often follows another closely */
    }
    check->failed->was_announced = true;
    check_run_after(check, watch->ready_pause_ms);
    watch->ready_pause_ms += watch->ready_pause_ms / 4;
    if (watch->ready_pause_ms > LONGEST_PAUSE_MS)
        watch->ready_pause_ms = LONGEST_PAUSE_MS;
}

static void on_health_round(check_t *check)
{
    watch_t *watch = watch_of(check);
    const int64_t every_ms = check_number(check, "every", HEALTH_EVERY_MS);
    if (!check->failed) {
        if (watch->has_told_of_failure)
            bridge_say("health passes again");
        watch->failing_since_ms = 0;
        watch->has_told_of_failure = false;
        check_run_after(check, every_ms);
        return;
    }
    /* The wait between two lines of a log is no news. */
    if (!watch->has_told_of_failure && check->failed->kind != &probe_log) {
        say_failure(check, "failing:");
        watch->has_told_of_failure = true;
    }
    /* One failure is never enough, however long it took: the whole machine may have stood still. */
    const int64_t limit_ms = paddock_heartbeat_timeout_ms(&check->bridge->pd);
    if (watch->failing_since_ms && limit_ms > 0 && clock_monotonic_ms() - watch->failing_since_ms >= limit_ms) {
        char cause[256];
        snprintf(cause, sizeof cause, "health.%s failed for %s: %s", check->failed->kind->name,
                 duration_format(limit_ms).text, check->failure);
        paddock_fail(&check->bridge->pd, cause);
        return;
    }
    if (!watch->failing_since_ms)
        watch->failing_since_ms = check->started_ms;
    check_run_after(check, every_ms < LONGEST_PAUSE_MS ? every_ms : LONGEST_PAUSE_MS);
}

static void end_match(bridge_t *bridge, match_t *match)
{
    paddock_end(&bridge->pd, match->allocation);
    *match = (match_t){0};
}

static void end_empty_matches(bridge_t *bridge, bool is_empty)
{
    watch_t *watch = bridge->state;
    const int64_t now_ms = clock_monotonic_ms(), limit_ms = settings_number(bridge->settings, "end_when_empty", 0);
    for (match_t *match = watch->matches; limit_ms && match < watch->matches + watch->slots; match++) {
        if (!match->allocation[0] || !is_empty) {
            match->empty_since_ms = 0;
        } else if (!match->empty_since_ms) {
            match->empty_since_ms = now_ms;
        } else if (now_ms - match->empty_since_ms >= limit_ms) {
            bridge_say("ending allocation %s: empty for %s", match->allocation, duration_format(limit_ms).text);
            end_match(bridge, match);
        }
    }
}

static int publish_players(const check_t *check)
{
    paddock_t *pd = &check->bridge->pd;
    const int counter = paddock_counter(pd, "players");
    const int bots = check_number(check, "subtract_bots", 0) ? check->answer.bots : 0;
    const int players = check->answer.players > bots ? check->answer.players - bots : 0;
    if (check_number(check, "sets_capacity", 0) && paddock_counter_capacity(pd, counter) != check->answer.max_players)
        paddock_counter_set_capacity(pd, counter, check->answer.max_players);
    paddock_counter_set(pd, counter, players);
    return players;
}

/* A game that does not answer may be changing its map, so it keeps its count and is not taken for empty. */
static void on_players_round(check_t *check)
{
    watch_t *watch = watch_of(check);
    if (check->failed && !watch->players_are_unknown)
        say_failure(check, "keeping the last count:");
    watch->players_are_unknown = check->failed != NULL;
    end_empty_matches(check->bridge, !check->failed && publish_players(check) == 0);
    check_run_after(check, check_number(check, "every", PLAYERS_EVERY_MS));
}

static void hear(bridge_t *bridge, const paddock_event_t *event)
{
    watch_t *watch = bridge->state;
    if ((event->type != PADDOCK_EVENT_ALLOCATED && event->type != PADDOCK_EVENT_RELEASED) || event->slot < 0 ||
        event->slot >= watch->slots)
        return;
    match_t *match = &watch->matches[event->slot];
    text_copy(match->allocation, sizeof match->allocation, event->allocation);
    match->empty_since_ms = 0;
    if (event->type == PADDOCK_EVENT_RELEASED)
        end_match(bridge, match);
}

static int start(bridge_t *bridge, problem_t *problem)
{
    const int slots = paddock_slots(&bridge->pd);
    watch_t *watch = bridge->state = calloc(1, sizeof *watch + (size_t)slots * sizeof *watch->matches);
    if (!watch)
        return problem_set(problem, "out of memory");
    watch->slots = slots;
    /* Without `ready`, health that has yet to pass means that the game is loading. */
    const char *first = settings_option(bridge->settings, "ready", 0) ? "ready" : "health";
    if (check_init(&watch->ready, bridge, first, on_ready_round, problem) < 0 ||
        check_init(&watch->health, bridge, "health", on_health_round, problem) < 0 ||
        check_init(&watch->players, bridge, "players", on_players_round, problem) < 0)
        return -1;
    watch->health.is_recurring = true;
    if (paddock_flags(&bridge->pd) & PADDOCK_IS_READY)
        watch_ready_game(watch);
    else
        check_run_after(&watch->ready, 0);
    return 0;
}

const dialect_t dialect_none = {.name = "none", .start = start, .hear = hear};
