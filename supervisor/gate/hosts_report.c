/* Reads a host's report, which is untrusted: numbers are clamped, and an entry with a bad name is left out. */
#include "gate/hosts_registry.h"

#include <stdlib.h>

#include "base/text.h"
#include "gate/fields.h"

enum {
    MAX_COUNT = 1000 * 1000,
    MAX_STOCKS = 4096,
    MAX_MATCHES = 65536,
    MAX_COMMUNITY_MATCHES = 256,
};

static int32_t count_in(const json_t *object, const char *name)
{
    const int64_t count = integer_in(object, name);
    if (count < 0)
        return 0;
    return count > MAX_COUNT ? MAX_COUNT : (int32_t)count;
}

static bool are_names(const char *fleet, const char *version)
{
    return hosts_is_plain_name(fleet, GATE_NAME_SIZE) && strlen(version) < GATE_VERSION_SIZE;
}

static void read_stock(struct hosts *hosts, host_t *host, const char *fleet, const json_t *entry)
{
    const char *version = text_in(entry, "version");
    if (!are_names(fleet, version))
        return;
    stock_t *stock = hosts_find_stock(host, fleet, version);
    if (!stock)
        stock = hosts_add_stock(hosts, host, fleet, version);
    if (!stock)
        return;
    stock->is_reported = true;
    stock->start_ms = count_in(entry, "start_ms");
    offer_t *offer = &stock->offer;
    text_copy(offer->region, sizeof offer->region, host->region);
    offer->slots = count_in(entry, "slots");
    offer->seats = count_in(entry, "seats");
    offer->free_slots = count_in(entry, "free_slots");
    offer->starting = count_in(entry, "starting");
    offer->can_start = count_in(entry, "can_start");
    offer->open_seats = offer->largest_opening = offer->fullest_percent = 0;
    offer->slots_taken = offer->seats_taken = 0;
}

static int read_fleets(struct hosts *hosts, host_t *host, const json_t *fleets, problem_t *problem)
{
    list_for_each (node, &host->stocks)
        stock_at(node)->is_reported = false;
    size_t i, j, count = 0;
    const json_t *fleet, *version;
    json_array_foreach (fleets, i, fleet) {
        if (json_is_true(json_object_get(fleet, "persistent")))
            continue;
        json_array_foreach (json_object_get(fleet, "versions"), j, version)
            if (count++ < MAX_STOCKS)
                read_stock(hosts, host, text_in(fleet, "name"), version);
    }
    hosts_drop_unreported(hosts, host);
    if (count > MAX_STOCKS)
        return problem_set(problem, "the report has %zu versions of fleets, and the limit is %d", count, MAX_STOCKS);
    return 0;
}

static bool read_match(const json_t *entry, match_t *match)
{
    const char *id = text_in(entry, "id"), *fleet = text_in(entry, "fleet"), *version = text_in(entry, "version");
    if (!json_is_true(json_object_get(entry, "public")) || !hosts_is_plain_name(id, sizeof match->id) ||
        !are_names(fleet, version))
        return false;
    text_copy(match->id, sizeof match->id, id);
    text_copy(match->fleet, sizeof match->fleet, fleet);
    text_copy(match->version, sizeof match->version, version);
    match->seats = count_in(entry, "seats");
    match->players = count_in(entry, "players");
    match->open_seats = count_in(entry, "open_seats");
    return match->seats && match->players + match->open_seats <= match->seats;
}

static void count_opening(const host_t *host, const match_t *match)
{
    stock_t *stock = match->open_seats ? hosts_find_stock(host, match->fleet, match->version) : NULL;
    if (!stock)
        return;
    offer_t *offer = &stock->offer;
    const int32_t percent = 100 * match->players / match->seats;
    if (offer->open_seats < MAX_COUNT)
        offer->open_seats += match->open_seats;
    if (match->open_seats > offer->largest_opening)
        offer->largest_opening = match->open_seats;
    if (percent > offer->fullest_percent)
        offer->fullest_percent = percent;
}

/* A match begins with its id. */
static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

const match_t *hosts_find_match(const host_t *host, const char *id)
{
    return host->match_count ? bsearch(id, host->matches, host->match_count, sizeof(match_t), compare_ids) : NULL;
}

static int read_matches(host_t *host, const json_t *entries, problem_t *problem)
{
    const size_t count = json_array_size(entries), limit = host->is_community ? MAX_COMMUNITY_MATCHES : MAX_MATCHES;
    if (count > limit)
        return problem_set(problem, "the report has %zu matches, and the limit is %zu", count, limit);
    match_t *matches = reallocarray(host->matches, count + 1, sizeof *matches);
    if (!matches)
        return problem_set(problem, "the gate is out of memory");
    host->matches = matches;
    host->match_count = 0;
    for (size_t i = 0; i < count; i++)
        if (read_match(json_array_get(entries, i), &matches[host->match_count]))
            count_opening(host, &matches[host->match_count++]);
    qsort(matches, host->match_count, sizeof *matches, compare_ids);
    return 0;
}

int hosts_read_report(struct hosts *hosts, host_t *host, json_t *report, problem_t *problem)
{
    const char *region = text_in(json_object_get(report, "host"), "region");
    text_copy(host->region, sizeof host->region, region);
    host->has_stopped = text_in_is(report, "last", "stopped");
    if (!host->is_community && read_fleets(hosts, host, json_object_get(report, "fleets"), problem) < 0)
        return -1;
    if (read_matches(host, json_object_get(report, "matches"), problem) < 0)
        return -1;
    json_object_del(report, "matches");
    json_decref(host->report);
    host->report = host->is_community ? NULL : json_incref(report);
    return 0;
}
