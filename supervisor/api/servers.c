/* /v1/servers. Nothing here depends on the caller's scope, so nothing here may hold a key, a context or a ticket. */
#include "api/events.h"
#include "api/query.h"
#include "api/render.h"
#include "api/routes.h"
#include "base/text.h"
#include "http/json.h"

enum {
    MAX_LISTED = 2000, /* these two bound the time for which a list holds up the loop */
    MAX_ENTRIES = 50000,
    CURSOR_SIZE = SPEC_NAME_SIZE + 16,
};

typedef struct {
    const fleet_t *only_fleet;
    server_state_t only_state; /* SERVER_STATE_COUNT: any */
    bool is_brief;
    uint64_t limit;
    const fleet_t *first_fleet; /* NULL: from the start */
    uint64_t first_index;
    json_t *servers; /* NULL once memory has run out */
    size_t entries;
} listing_t;

static json_t *render_time(const api_t *api, int64_t monotonic_ms)
{
    return monotonic_ms ? json_integer(monotonic_ms + api->host->unix_offset_ms) : json_null();
}

static json_t *render_allocation(const api_t *api, const allocation_t *allocation)
{
    const seating_t *seating = &allocation->seating;
    return JSON_OBJECT_OF({"id", json_string(allocation->saved.id)}, {"slot", json_integer(allocation->saved.slot)},
                          {"since_unix_ms", render_time(api, allocation->saved.since_ms)},
                          {"released", json_boolean(allocation_is_released(allocation))},
                          {"seats", json_integer(allocation->server->revision->spec->seats)},
                          {"held_seats", json_integer(seating->held)}, {"taken_seats", json_integer(seating->taken)},
                          {"away_seats", json_integer(seating->away)}, {"open_seats", json_integer(seating->open)});
}

static json_t *render_allocations(const api_t *api, const server_t *server)
{
    json_t *allocations = json_array();
    for (uint32_t slot = 0; slot < server->revision->spec->slots; slot++)
        if (server->slots[slot].allocation)
            json_array_append_new(allocations, render_allocation(api, server->slots[slot].allocation));
    return allocations;
}

static json_t *render_brief(const server_t *server)
{
    return JSON_OBJECT_OF({"id", json_string(server->id)}, {"fleet", json_string(server->fleet->saved.name)},
                          {"index", json_integer(server->saved.index)},
                          {"state", json_string(server_state_name(server->state))},
                          {"free_slots", json_integer(server->counted.free_slots)},
                          {"occupied_slots", json_integer(server->counted.occupied_slots)});
}

static json_t *render_server(const api_t *api, const server_t *server)
{
    const fleet_spec_t *spec = server->revision->spec;
    json_t *object = JSON_EXTEND(
        render_brief(server), {"version", json_printable(spec->version)},
        {"revision", json_integer(server->revision->saved.number)},
        {"pid", json_integer(api->services->pid_of(server))}, {"cause", json_optional_text(server->saved.cause)},
        {"started_unix_ms", render_time(api, server->saved.started_ms)},
        {"ready_unix_ms", render_time(api, server->saved.ready_ms)}, {"address", json_printable(api->host->address)},
        {"port", spec->port_count ? json_integer(server->saved.ports[0]) : json_null()},
        {"ports", api_render_ports(server)}, {"slots", json_integer(spec->slots)},
        {"matches", json_integer(server->saved.matches)}, {"allocations", render_allocations(api, server)});
    if (json_object_update_new(object, api_render_server_data(api, server)) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* ---- The query. Each of these replies with a refusal before it returns false. */

static bool read_fleet(const api_t *api, http_request_t *request, listing_t *listing)
{
    const char *name = http_query(request, "fleet");
    listing->only_fleet = name ? core_find_fleet(api->core, name) : NULL;
    if (name && !listing->only_fleet)
        http_reply_error(request, 404, "unknown_fleet", "there is no fleet \"%.100s\"", name);
    return !name || listing->only_fleet;
}

static bool read_state(http_request_t *request, listing_t *listing)
{
    const char *name = http_query(request, "state");
    for (server_state_t state = 0; state < SERVER_EXITED; state++)
        if (text_equal(name, server_state_name(state)))
            listing->only_state = state;
    if (!name || listing->only_state != SERVER_STATE_COUNT)
        return true;
    http_reply_error(request, 400, "invalid_request",
                     "state must be starting, ready, allocated, reserved, draining or stopping");
    return false;
}

static bool read_view(http_request_t *request, listing_t *listing)
{
    const char *view = http_query(request, "view");
    listing->is_brief = text_equal(view, "brief");
    if (!view || listing->is_brief || text_equal(view, "full"))
        return true;
    http_reply_error(request, 400, "invalid_request", "view must be full or brief");
    return false;
}

/* The cursor is a place, FLEET/INDEX, so it outlasts the server that was there. */
static bool read_cursor(const api_t *api, http_request_t *request, listing_t *listing)
{
    const char *cursor = http_query(request, "from");
    if (!cursor)
        return true;
    char name[CURSOR_SIZE];
    text_copy(name, sizeof name, cursor);
    char *slash = strchr(name, '/');
    if (slash) {
        *slash = '\0';
        listing->first_fleet = core_find_fleet(api->core, name);
        if (listing->first_fleet && query_parse_number(slash + 1, &listing->first_index))
            return true;
    }
    http_reply_error(request, 400, "invalid_request",
                     "from must be the `next` of a list; if its fleet has gone, start again");
    return false;
}

/* ---- The routes */

/* What games and callers can make long. */
static size_t count_entries(const json_t *server)
{
    size_t count = json_object_size(json_object_get(server, "labels")) +
                   json_object_size(json_object_get(server, "annotations")) +
                   json_array_size(json_object_get(server, "allocations"));
    const char *name;
    json_t *list;
    json_object_foreach (json_object_get(server, "lists"), name, list)
        count += json_array_size(json_object_get(list, "values"));
    return count;
}

static void add_server(const api_t *api, listing_t *listing, const server_t *server)
{
    json_t *object = listing->is_brief ? render_brief(server) : render_server(api, server);
    listing->entries += count_entries(object);
    if (json_array_append_new(listing->servers, object) < 0) {
        json_decref(listing->servers);
        listing->servers = NULL;
    }
}

/* Returns the first server that there was no room for. */
static const server_t *list_fleet(const api_t *api, listing_t *listing, const fleet_t *fleet)
{
    const uint64_t first = fleet == listing->first_fleet ? listing->first_index : 0;
    for (uint64_t index = first; index < fleet->place_count; index++) {
        const server_t *server = fleet->places[index].server;
        if (!server || server->has_exited ||
            (listing->only_state != SERVER_STATE_COUNT && server->state != listing->only_state))
            continue;
        if (json_array_size(listing->servers) == listing->limit || listing->entries >= MAX_ENTRIES)
            return server;
        add_server(api, listing, server);
    }
    return NULL;
}

void route_list_servers(http_request_t *request, void *context)
{
    const api_t *api = context;
    listing_t listing = {.only_state = SERVER_STATE_COUNT, .limit = MAX_LISTED};
    if (!read_fleet(api, request, &listing) || !read_state(request, &listing) || !read_view(request, &listing) ||
        !read_cursor(api, request, &listing) || !query_read_number(request, "limit", 1, MAX_LISTED, &listing.limit))
        return;
    listing.servers = json_array();
    const server_t *next = NULL;
    bool has_begun = !listing.first_fleet;
    list_for_each (node, &api->core->fleets) {
        const fleet_t *fleet = container_of(node, fleet_t, in_host);
        has_begun |= fleet == listing.first_fleet;
        if (has_begun && !next && (!listing.only_fleet || fleet == listing.only_fleet))
            next = list_fleet(api, &listing, fleet);
    }
    http_reply_json(
        request, 200,
        JSON_OBJECT_OF({"servers", listing.servers},
                       {"next", next ? json_sprintf("%s/%u", next->fleet->saved.name, next->saved.index) : json_null()},
                       {"last_event_id", json_string(event_id_of_now(api).text)}));
}

void route_get_server(http_request_t *request, void *context)
{
    const api_t *api = context;
    const char *id = http_parameter(request, "id");
    target_t target = {0};
    if (core_find_target(api->core, id, &target) && target.server && !target.server->has_exited)
        http_reply_json(request, 200, render_server(api, target.server));
    else
        http_reply_error(request, 404, "unknown_server", "there is no server \"%.100s\"; it may have exited", id);
}
