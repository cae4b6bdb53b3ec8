/* Finds the best server or match for one selector. With no rules and no priorities that is the first one looked at. */
#include "core/internal.h"

#include <string.h>
#include <strings.h>

typedef struct {
    core_t *core;
    const allocation_request_t *request;
    const selector_t *selector;
    candidate_t best;
} search_t;

static bool read_gauge(core_t *core, server_t *server, gauge_t gauge, const char *value, gauge_reading_t *reading)
{
    const int number = spec_find_gauge(server->revision->spec, gauge.is_list, gauge.name);
    if (number >= 0)
        *reading = EFFECT(core, read_gauge, server, gauge.is_list, (uint32_t)number, value);
    return number >= 0;
}

static int64_t available(gauge_reading_t reading)
{
    return reading.capacity > reading.count ? reading.capacity - reading.count : 0;
}

static bool passes_gauge(core_t *core, server_t *server, const gauge_rule_t *rule)
{
    gauge_reading_t reading;
    return read_gauge(core, server, rule->gauge, rule->contains, &reading) && reading.count >= rule->min &&
           reading.count <= rule->max && available(reading) >= rule->min_available &&
           available(reading) <= rule->max_available && (!rule->contains || reading.contains);
}

static bool passes_label(core_t *core, server_t *server, const label_rule_t *rule)
{
    const char *value = rule->tests_fleet ? server->fleet->saved.name : EFFECT(core, read_label, server, rule->key);
    bool found = value && !rule->value_count;
    for (uint32_t i = 0; value && !found && i < rule->value_count; i++)
        found = strcmp(value, rule->values[i]) == 0;
    return found != rule->negated;
}

static bool suits(const search_t *search, server_t *server)
{
    const selector_t *selector = search->selector;
    const changes_t *changes = &search->request->changes;
    for (uint32_t i = 0; i < selector->gauge_count; i++)
        if (!passes_gauge(search->core, server, &selector->gauges[i]))
            return false;
    for (uint32_t i = 0; i < selector->label_count; i++)
        if (!passes_label(search->core, server, &selector->labels[i]))
            return false;
    return !changes->count || changes->lenient || EFFECT(search->core, make_changes, server, changes, true);
}

/* Below 0 if `a` is to be preferred. */
static int compare_priorities(const search_t *search, server_t *a, server_t *b)
{
    for (uint32_t i = 0; i < search->request->priority_count; i++) {
        const priority_t *priority = &search->request->priorities[i];
        gauge_reading_t of_a = {0}, of_b = {0};
        const bool a_has = read_gauge(search->core, a, priority->gauge, NULL, &of_a);
        const bool b_has = read_gauge(search->core, b, priority->gauge, NULL, &of_b);
        if (a_has != b_has)
            return a_has ? -1 : 1;
        if (available(of_a) != available(of_b))
            return (available(of_a) > available(of_b)) == priority->most_first ? -1 : 1;
    }
    return 0;
}

static uint32_t players_in(const allocation_t *allocation)
{
    return allocation ? allocation->seating.held + allocation->seating.taken : 0;
}

static bool beats_best(const search_t *search, candidate_t candidate)
{
    if (!search->best.server)
        return true;
    const int order = compare_priorities(search, candidate.server, search->best.server);
    const uint32_t players = players_in(candidate.match), to_beat = players_in(search->best.match);
    if (order)
        return order < 0;
    return search->request->spread ? players < to_beat : players > to_beat;
}

/* True when the search is over. */
static bool consider(search_t *search, candidate_t candidate)
{
    const uint64_t passed_over = candidate.match ? candidate.match->passed_over : candidate.server->passed_over;
    if (passed_over == search->core->request_number || !beats_best(search, candidate) ||
        !suits(search, candidate.server))
        return false;
    search->best = candidate;
    return !search->request->priority_count && search->selector->seek != SEEK_OPEN_MATCH;
}

static bool is_eligible(const search_t *search, const revision_t *revision)
{
    const char *version = search->selector->version, *build_id = search->selector->build_id;
    return revision->spec->seats >= search->request->player_count &&
           (!build_id || strcasecmp(build_id, revision->spec->build_id) == 0) &&
           (!version || strcmp(version, revision->spec->version) == 0);
}

static bool search_offers(search_t *search, const list_t *offers)
{
    const seek_t seek = search->selector->seek;
    const bool backwards = search->request->spread; /* the one that has waited longest */
    for (list_t *node = backwards ? offers->previous : offers->next; node != offers;
         node = backwards ? node->previous : node->next) {
        server_t *server = container_of(node, server_t, in_offers);
        const bool in_state =
            seek == SEEK_FREE_SLOT || (seek == SEEK_SLOT_ON_IDLE_SERVER) == (server->state == SERVER_READY);
        if (in_state && consider(search, (candidate_t){server, NULL}))
            return true;
    }
    return false;
}

static bool search_slots(search_t *search, const revision_t *revision)
{
    const uint32_t slots = revision->spec->slots;
    for (uint32_t i = 0; revision->tally.free_slots && i < slots; i++)
        if (search_offers(search, &revision->by_free_slots[search->request->spread ? slots - i : i + 1]))
            return true;
    return false;
}

static allocation_t *first_match(const server_t *server)
{
    for (uint32_t slot = 0; server->state == SERVER_ALLOCATED && slot < server->revision->spec->slots; slot++)
        if (server->slots[slot].state == SLOT_ALLOCATED)
            return server->slots[slot].allocation;
    return NULL;
}

static bool search_matches(search_t *search, const revision_t *revision)
{
    if (search->selector->seek == SEEK_OPEN_MATCH) {
        list_for_each (node, &revision->open_matches) {
            allocation_t *match = container_of(node, allocation_t, in_open_matches);
            if (match->seating.open >= search->request->player_count && match->server->state == SERVER_ALLOCATED)
                consider(search, (candidate_t){match->server, match});
        }
        return false;
    }
    list_for_each (node, &revision->servers) {
        allocation_t *match = first_match(server_at(node));
        if (match && consider(search, (candidate_t){match->server, match}))
            return true;
    }
    return false;
}

/* The newest revision first. */
static bool search_fleet(search_t *search, const fleet_t *fleet)
{
    const bool seeks_match = search->selector->seek >= SEEK_OPEN_MATCH;
    list_for_each (node, &fleet->revisions) {
        const revision_t *revision = revision_at(node);
        if (is_eligible(search, revision) &&
            (seeks_match ? search_matches(search, revision) : search_slots(search, revision)))
            return true;
    }
    return false;
}

candidate_t choose_candidate(core_t *core, const allocation_request_t *request, const selector_t *selector)
{
    search_t search = {core, request, selector, {NULL, NULL}};
    if (selector->fleet) {
        const fleet_t *fleet = core_find_fleet(core, selector->fleet);
        if (fleet)
            search_fleet(&search, fleet);
        return search.best;
    }
    list_for_each (node, &core->fleets)
        if (search_fleet(&search, fleet_at(node)))
            break;
    return search.best;
}
