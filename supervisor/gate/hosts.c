/* The table of hosts, and of what each offers. */
#include "gate/hosts_registry.h"

#include <event2/buffer.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/front.h"

enum {
    DEFAULT_PATIENCE_MS = 60 * 1000,
    MAX_ABSENT = 4096,
};

typedef struct {
    list_t in_fleets, offers;
    char name[GATE_NAME_SIZE];
} fleet_offers_t;

bool hosts_is_plain_name(const char *text, size_t size)
{
    const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return length > 0 && length < size && !text[length];
}

host_t *hosts_find(const gate_t *gate, const char *name)
{
    table_for_each_match (node, &gate->hosts->by_name, hash_text(gate->hosts->seed, name))
        if (strcmp(container_of(node, host_t, by_name)->name, name) == 0)
            return container_of(node, host_t, by_name);
    return NULL;
}

int64_t hosts_patience_ms(const gate_t *gate)
{
    return gate->config->hold_ms ? gate->config->hold_ms : DEFAULT_PATIENCE_MS;
}

bool hosts_is_gone(const gate_t *gate, const char *name)
{
    const host_t *host = hosts_find(gate, name);
    if (host && (host->link || host->has_stopped))
        return !host->link;
    return clock_monotonic_ms() - (host ? host->absent_since_ms : gate->hosts->started_ms) > hosts_patience_ms(gate);
}

host_t *hosts_enrol(struct hosts *hosts, const char *name)
{
    host_t *host = hosts_find(hosts->gate, name);
    if (host)
        return host;
    host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    text_copy(host->name, sizeof host->name, name);
    host->is_community = hosts_is_community_name(name);
    list_init(&host->stocks);
    list_t *place = hosts->all.previous;
    while (place != &hosts->all && strcmp(host_at(place)->name, name) > 0)
        place = place->previous;
    list_insert_after(place, &host->in_hosts);
    table_add(&hosts->by_name, &host->by_name, hash_text(hosts->seed, name));
    return host;
}

static void forget(struct hosts *hosts, host_t *host)
{
    table_remove(&hosts->by_name, &host->by_name);
    list_remove(&host->in_hosts);
    free(host);
}

void hosts_forget_old(struct hosts *hosts)
{
    size_t absent = 0;
    const int64_t before_ms = clock_monotonic_ms() - hosts_patience_ms(hosts->gate);
    list_for_each_safe (node, &hosts->all)
        if (!host_at(node)->link && (host_at(node)->absent_since_ms < before_ms || ++absent > MAX_ABSENT))
            forget(hosts, host_at(node));
}

void hosts_mark_absent(struct hosts *hosts, host_t *host)
{
    list_for_each (node, &host->stocks)
        stock_at(node)->is_reported = false;
    hosts_drop_unreported(hosts, host);
    json_decref(host->report);
    free(host->matches);
    host->report = NULL;
    host->matches = NULL;
    host->match_count = 0;
    host->link = NULL;
    host->absent_since_ms = clock_monotonic_ms();
    if (host->is_community)
        forget(hosts, host);
}

static fleet_offers_t *find_fleet(const struct hosts *hosts, const char *name)
{
    list_for_each (node, &hosts->fleets)
        if (strcmp(container_of(node, fleet_offers_t, in_fleets)->name, name) == 0)
            return container_of(node, fleet_offers_t, in_fleets);
    return NULL;
}

const list_t *hosts_offers(const gate_t *gate, const char *fleet)
{
    const fleet_offers_t *found = find_fleet(gate->hosts, fleet);
    return found ? &found->offers : NULL;
}

stock_t *hosts_find_stock(const host_t *host, const char *fleet, const char *version)
{
    list_for_each (node, &host->stocks)
        if (strcmp(stock_at(node)->fleet, fleet) == 0 && strcmp(stock_at(node)->offer.version, version) == 0)
            return stock_at(node);
    return NULL;
}

static fleet_offers_t *add_fleet(struct hosts *hosts, const char *name)
{
    fleet_offers_t *fleet = calloc(1, sizeof *fleet);
    if (!fleet)
        return NULL;
    text_copy(fleet->name, sizeof fleet->name, name);
    list_init(&fleet->offers);
    list_append(&hosts->fleets, &fleet->in_fleets);
    return fleet;
}

stock_t *hosts_add_stock(struct hosts *hosts, host_t *host, const char *fleet, const char *version)
{
    stock_t *stock = calloc(1, sizeof *stock);
    fleet_offers_t *offers = find_fleet(hosts, fleet);
    if (stock && !offers)
        offers = add_fleet(hosts, fleet);
    if (!stock || !offers) {
        free(stock);
        return NULL;
    }
    stock->host = host;
    text_copy(stock->fleet, sizeof stock->fleet, fleet);
    text_copy(stock->offer.version, sizeof stock->offer.version, version);
    list_append(&host->stocks, &stock->in_host);
    list_append(&offers->offers, &stock->offer.in_fleet);
    return stock;
}

void hosts_drop_unreported(struct hosts *hosts, host_t *host)
{
    list_for_each_safe (node, &host->stocks) {
        stock_t *stock = stock_at(node);
        if (stock->is_reported)
            continue;
        fleet_offers_t *fleet = find_fleet(hosts, stock->fleet);
        list_remove(&stock->in_host);
        list_remove(&stock->offer.in_fleet);
        free(stock);
        if (list_is_empty(&fleet->offers)) {
            list_remove(&fleet->in_fleets);
            free(fleet);
        }
    }
}

static uint32_t left_of(int32_t reported, int32_t taken)
{
    return reported > taken ? (uint32_t)(reported - taken) : 0;
}

room_t hosts_room(const gate_t *gate, const char *fleet, const char *version, const char *region)
{
    room_t room = {0};
    const list_t *offers = hosts_offers(gate, fleet);
    if (!offers)
        return room;
    list_for_each (node, offers) {
        const offer_t *offer = container_of(node, offer_t, in_fleet);
        if ((version && version[0] && strcmp(offer->version, version) != 0) ||
            (region && strcmp(offer->region, region) != 0))
            continue;
        room.hosts++;
        room.free_slots += left_of(offer->free_slots, offer->slots_taken);
        room.open_seats += left_of(offer->open_seats, offer->seats_taken);
        room.starting += (uint32_t)offer->starting;
        room.can_start += (uint32_t)offer->can_start;
    }
    return room;
}

json_t *hosts_regions(const gate_t *gate)
{
    json_t *seen = json_object(), *regions = json_array();
    list_for_each (node, &gate->hosts->all) {
        const host_t *host = host_at(node);
        if (host->link && !host->is_community && host->region[0] && !json_object_get(seen, host->region)) {
            json_object_set_new(seen, host->region, json_true());
            json_array_append_new(regions, json_string(host->region));
        }
    }
    json_decref(seen);
    return regions;
}

bool hosts_release_unused(gate_t *gate, const char *name, const char *match, host_answer_t *done, void *context)
{
    char path[HOST_PATH_SIZE];
    snprintf(path, sizeof path, "/v1/allocations/%s?if=unused", match);
    return hosts_is_plain_name(match, HOST_MATCH_ID_SIZE) &&
           hosts_ask(gate, name, &(host_request_t){.method = "DELETE", .path = path}, done, context);
}

static void write_metrics(gate_t *gate, struct evbuffer *text)
{
    unsigned present[2] = {0};
    list_for_each (node, &gate->hosts->all)
        present[host_at(node)->is_community] += host_at(node)->link != NULL;
    evbuffer_add_printf(text,
                        "# HELP paddock_gate_hosts Hosts that are linked.\n"
                        "# TYPE paddock_gate_hosts gauge\n"
                        "paddock_gate_hosts{trust=\"full\"} %u\n"
                        "paddock_gate_hosts{trust=\"community\"} %u\n",
                        present[0], present[1]);
    const struct hosts *hosts = gate->hosts;
    front_write_metric(text, "paddock_gate_host_reports_total", "Reports taken from hosts.", hosts->reports);
    front_write_metric(text, "paddock_gate_host_requests_total", "Requests to hosts.", hosts->next_request);
    front_write_metric(text, "paddock_gate_host_unanswered_total", "Those that got no answer.", hosts->unanswered);
}

static int start(gate_t *gate, problem_t *problem)
{
    struct hosts *hosts = calloc(1, sizeof *hosts);
    if (!hosts)
        return problem_set(problem, "out of memory");
    hosts->gate = gate;
    hosts->started_ms = clock_monotonic_ms();
    evutil_secure_rng_get_bytes(&hosts->seed, sizeof hosts->seed);
    list_init(&hosts->all);
    list_init(&hosts->links);
    list_init(&hosts->fleets);
    gate->hosts = hosts;
    return 0;
}

/* The links have ended with the HTTP server. */
static void stop(gate_t *gate)
{
    list_for_each_safe (node, &gate->hosts->all)
        forget(gate->hosts, host_at(node));
    table_free(&gate->hosts->by_name);
    free(gate->hosts);
    gate->hosts = NULL;
}

static const http_route_t routes[] = {{"GET", "/v1/hosts", route_host_link, HTTP_SCOPE_OPEN}};

const gate_part_t hosts_part = {.routes = routes,
                                .route_count = COUNT_OF(routes),
                                .start = start,
                                .reloaded = hosts_check_credentials,
                                .write_metrics = write_metrics,
                                .stop = stop};
