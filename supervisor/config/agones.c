/* What games that were built for Agones take for granted. */
#include "config/loader.h"

enum {
    HEARTBEAT_MS = 30 * 1000, /* Unreal pings every 10 s, and may miss one */
    PLAYER_CAPACITY = 100,
};

/* Player tracking lives in a counter and a list. One that is not declared takes the capacity of the other. */
static void add_players(fleet_spec_t *fleet)
{
    const int counter = spec_find_gauge(fleet, false, "players"), list = spec_find_gauge(fleet, true, "players");
    counter_spec_t players = {"players", fleet->seats ? (int64_t)fleet->seats * fleet->slots : PLAYER_CAPACITY};
    if (counter >= 0 || list >= 0)
        players = counter >= 0 ? fleet->counters[counter] : fleet->lists[list];
    if (counter < 0 && fleet->counter_count < SPEC_MAX_COUNTERS)
        fleet->counters[fleet->counter_count++] = players;
    if (players.capacity > SPEC_MAX_LIST_CAPACITY)
        players.capacity = SPEC_MAX_LIST_CAPACITY;
    if (list < 0 && fleet->list_count < SPEC_MAX_LISTS)
        fleet->lists[fleet->list_count++] = players;
}

void agones_fill_defaults(fleet_spec_t *fleet, const node_t *timeouts)
{
    if (!timeouts || !node_find(timeouts, "heartbeat"))
        fleet->timeouts.heartbeat_ms = HEARTBEAT_MS;
    add_players(fleet);
}
