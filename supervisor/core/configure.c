/* Applies a configuration by difference: first all that can fail, then all that cannot be taken back. */
#include "core/internal.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const fleet_spec_t *spec;
    fleet_t *fleet;
    revision_t *revision;
    bool fleet_is_new, revision_is_new;
} entry_t;

typedef struct {
    core_change_t *call;
    void *context;
} listener_t;

__attribute__((format(printf, 3, 4))) static void tell(const listener_t *listener, const fleet_t *fleet,
                                                       const char *format, ...)
{
    if (!listener->call)
        return;
    char text[300];
    const int length = snprintf(text, sizeof text, "%s: ", fleet->saved.name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - (size_t)length, format, arguments);
    va_end(arguments);
    listener->call(listener->context, text);
}

typedef struct {
    char text[48];
} size_text_t;

static size_text_t describe_size(const fleet_spec_t *spec)
{
    size_text_t size;
    if (spec->scales)
        snprintf(size.text, sizeof size.text, "standby %u%s, max %u", spec->standby.value,
                 spec->standby.percent ? "%" : "", spec->max);
    else
        snprintf(size.text, sizeof size.text, "count %u", spec->max);
    return size;
}

static void tell_differences(const listener_t *listener, const entry_t *entry)
{
    const fleet_t *fleet = entry->fleet;
    const size_text_t before = describe_size(fleet->spec), after = describe_size(entry->spec);
    if (entry->fleet_is_new || fleet->saved.removed)
        tell(listener, fleet, "added, with %s", after.text);
    else if (strcmp(before.text, after.text) != 0)
        tell(listener, fleet, "%s -> %s", before.text, after.text);
    if (entry->revision != fleet->current)
        tell(listener, fleet, "%s revision %u", entry->revision_is_new ? "rolling out" : "returning to",
             entry->revision->saved.number);
    if (!spec_same_upkeep(fleet->spec, entry->spec))
        tell(listener, fleet, "new settings apply to the running servers");
}

static int prepare_new_fleet(core_t *core, entry_t *entry, problem_t *problem)
{
    fleet_record_t record = {.serial = core->next_serial++};
    text_copy(record.name, sizeof record.name, entry->spec->name);
    fleet_t *fleet = fleet_new(core, &record, entry->spec);
    if (!fleet)
        return problem_set(problem, "out of memory");
    fleet->current = fleet_add_revision(core, fleet, entry->spec, problem);
    if (fleet->current) {
        fleet->saved.current = fleet->current->saved.serial;
        if (EFFECT(core, save_fleet, fleet, problem) >= 0) {
            *entry = (entry_t){entry->spec, fleet, fleet->current, true, true};
            return 0;
        }
        fleet_drop_revision(core, fleet->current);
    }
    fleet_free(core, fleet);
    return -1;
}

static int prepare(core_t *core, entry_t *entry, problem_t *problem)
{
    entry->fleet = core_find_fleet(core, entry->spec->name);
    if (!entry->fleet)
        return prepare_new_fleet(core, entry, problem);
    list_for_each (node, &entry->fleet->revisions) {
        entry->revision = revision_at(node);
        if (spec_same_revision(entry->revision->spec, entry->spec))
            return 0;
    }
    entry->revision = fleet_add_revision(core, entry->fleet, entry->spec, problem);
    entry->revision_is_new = true;
    return entry->revision ? 0 : -1;
}

static void take_back(core_t *core, const entry_t *entry)
{
    if (entry->fleet_is_new) {
        fleet_drop(core, entry->fleet);
    } else if (entry->revision_is_new) {
        fleet_drop_revision(core, entry->revision);
        entry->fleet->saved.last_revision_number--;
    }
}

static void apply(core_t *core, const entry_t *entry)
{
    fleet_t *fleet = entry->fleet;
    fleet->spec = entry->revision->spec = entry->spec;
    fleet->saved.removed = false;
    if (!entry->spec->persistent)
        fleet->saved.hold_count = fleet->no_free_place_below = 0;
    revision_save(core, entry->revision);
    fleet_forgive(core, fleet);
    if (entry->revision != fleet->current)
        rollout_begin(core, fleet, entry->revision);
    fleet_save(core, fleet);
    fleet_review_drains(core, fleet);
}

static void remove_fleet(core_t *core, fleet_t *fleet, const listener_t *listener)
{
    if (!fleet->saved.removed)
        tell(listener, fleet, "removed; its servers drain");
    fleet->saved.removed = true;
    fleet_save(core, fleet);
    fleet_review_drains(core, fleet);
}

static void lay_out_ports(core_t *core, const fleet_spec_t *fleets, uint32_t fleet_count)
{
    uint32_t run = 0;
    core->mixes_port_counts = false;
    ports_begin_range(&core->ports, core->spec.first_port, core->spec.last_port);
    for (const fleet_spec_t *spec = fleets; spec < fleets + fleet_count; spec++) {
        if (!spec->fixed_ports && spec->port_count) {
            core->mixes_port_counts |= run && run != spec->port_count;
            run = spec->port_count;
        }
        for (uint32_t index = 0; spec->fixed_ports && index < spec->max; index++)
            for (uint32_t i = 0; i < spec->port_count; i++)
                ports_set_aside(&core->ports, spec_fixed_port(spec, i, index));
    }
    ports_end_range(&core->ports);
}

int core_configure(core_t *core, const host_spec_t *host, const fleet_spec_t *fleets, uint32_t fleet_count,
                   core_change_t *on_change, void *context, int64_t now_ms, problem_t *problem)
{
    core->now_ms = now_ms;
    entry_t *entries = calloc(fleet_count + 1, sizeof *entries);
    if (!entries)
        return problem_set(problem, "out of memory");
    for (uint32_t i = 0; i < fleet_count; i++) {
        entries[i].spec = &fleets[i];
        if (prepare(core, &entries[i], problem) < 0) {
            while (i--)
                take_back(core, &entries[i]);
            free(entries);
            return -1;
        }
    }

    const listener_t listener = {on_change, context};
    core->spec = *host;
    lay_out_ports(core, fleets, fleet_count);
    for (uint32_t i = 0; i < fleet_count; i++) {
        list_remove(&entries[i].fleet->in_host);
        list_append(&core->fleets, &entries[i].fleet->in_host);
        tell_differences(&listener, &entries[i]);
        apply(core, &entries[i]);
    }
    list_for_each (node, &core->fleets) {
        if (fleet_at(node) == entries[0].fleet)
            break;
        remove_fleet(core, fleet_at(node), &listener);
    }
    free(entries);
    return 0;
}
