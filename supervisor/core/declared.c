/* Tells requests that no server could ever take from those that only find no room. */
#include "core/internal.h"

#include <string.h>

static bool fleet_declares(const fleet_t *fleet, gauge_t gauge)
{
    list_for_each (node, &fleet->revisions)
        if (spec_find_gauge(revision_at(node)->spec, gauge.is_list, gauge.name) >= 0)
            return true;
    return false;
}

static bool is_declared(const core_t *core, const allocation_request_t *request, gauge_t gauge)
{
    if (!request->selector_count)
        return !request->fleet || fleet_declares(core_find_fleet(core, request->fleet), gauge);
    bool knows_a_fleet = false;
    for (uint32_t i = 0; i < request->selector_count; i++) {
        const char *name = request->selectors[i].fleet;
        const fleet_t *fleet = name ? core_find_fleet(core, name) : NULL;
        if (!name || (fleet && fleet_declares(fleet, gauge)))
            return true;
        knows_a_fleet |= fleet != NULL;
    }
    return !knows_a_fleet;
}

int changes_check(const core_t *core, const allocation_request_t *request, problem_t *problem)
{
    for (uint32_t i = 0; !request->changes.lenient && i < request->changes.count; i++) {
        const change_t *change = &request->changes.list[i];
        const gauge_t gauge = {change->name, change->kind >= CHANGE_LIST_CAPACITY};
        const char *kind = gauge.is_list ? "list" : "counter";
        if (change->kind < CHANGE_LABEL && !is_declared(core, request, gauge))
            return problem_set(problem, "the fleet has no %s \"%.100s\" to change; see `%ss` in its configuration",
                               kind, gauge.name, kind);
    }
    return 0;
}

const gauge_t *selectors_find_unknown_gauge(const fleet_t *fleet, const allocation_request_t *request)
{
    for (uint32_t i = 0; i < request->selector_count; i++) {
        const selector_t *selector = &request->selectors[i];
        if (selector->fleet && strcmp(selector->fleet, fleet->saved.name) != 0)
            continue;
        for (uint32_t rule = 0; rule < selector->gauge_count; rule++)
            if (!fleet_declares(fleet, selector->gauges[rule].gauge))
                return &selector->gauges[rule].gauge;
    }
    return NULL;
}
