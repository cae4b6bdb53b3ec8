/* Reads a server's counters, labels and lists for the core and the API, and makes a caller's changes to them. */
#include "daemon/parts.h"

#include "http/json.h"
#include "shm/cell_data.h"

enum {
    MAX_SWAP_TRIES = 16
};

/* Into the daemon's one scratch copy, so it lasts until the next call. */
static bool fetch_sheet(daemon_t *daemon, const server_t *server, pdk_sheet_t *sheet, uint64_t *version)
{
    cell_t *cell = &process_of(server)->cell;
    const uint32_t size = cell_sheet_size(cell);
    if (size > daemon->sheet_size) {
        free(daemon->sheet);
        daemon->sheet = malloc(size);
        daemon->sheet_size = daemon->sheet ? size : 0;
    }
    *sheet = (pdk_sheet_t){.bytes = daemon->sheet};
    return size <= daemon->sheet_size && cell_read_sheet(cell, sheet, version);
}

static uint32_t declared_capacity(const server_t *server, int list)
{
    return (uint32_t)server->revision->spec->lists[list].capacity;
}

gauge_reading_t data_read_gauge(void *context, server_t *server, bool is_list, uint32_t number, const char *value)
{
    if (!is_list) {
        paddock_counter_value_t counters[PADDOCK_MAX_COUNTERS];
        const bool exists = number < cell_read_counters(&process_of(server)->cell, counters);
        return exists ? (gauge_reading_t){counters[number].count, counters[number].capacity, false}
                      : (gauge_reading_t){0};
    }
    pdk_sheet_t sheet;
    pdk_entry_t entry;
    uint64_t version;
    const int list = (int)number;
    if (!fetch_sheet(context, server, &sheet, &version))
        return (gauge_reading_t){0};
    return (gauge_reading_t){pdk_count_entries(&sheet, PDK_TAG_VALUE + list),
                             pdk_sheet_capacity(&sheet, list, declared_capacity(server, list)),
                             value && pdk_find_entry(&sheet, PDK_TAG_VALUE + list, value, &entry)};
}

const char *data_read_label(void *context, server_t *server, const char *key)
{
    pdk_sheet_t sheet;
    pdk_entry_t entry;
    uint64_t version;
    fetch_sheet(context, server, &sheet, &version);
    return pdk_find_entry(&sheet, PDK_TAG_LABEL, key, &entry) ? entry.value : NULL;
}

static bool is_for_counter(const change_t *change)
{
    return change->kind <= CHANGE_COUNTER_ADD;
}

static int edit_entry(const server_t *server, pdk_sheet_t *sheet, const change_t *change)
{
    if (change->kind == CHANGE_LABEL || change->kind == CHANGE_ANNOTATION)
        return pdk_set_entry(sheet, change->kind == CHANGE_LABEL ? PDK_TAG_LABEL : PDK_TAG_ANNOTATION, change->name,
                             change->text);
    const int list = spec_find_gauge(server->revision->spec, true, change->name);
    if (list < 0)
        return PADDOCK_ERROR_UNKNOWN;
    if (change->kind == CHANGE_LIST_CAPACITY)
        return pdk_sheet_set_capacity(sheet, list, change->number <= INT32_MAX ? (int)change->number : -1);
    if (change->kind == CHANGE_LIST_ADD)
        return pdk_sheet_add(sheet, list, declared_capacity(server, list), change->text);
    return pdk_set_entry(sheet, PDK_TAG_VALUE + list, change->text, NULL);
}

static bool change_sheet(daemon_t *daemon, const server_t *server, const changes_t *changes, bool only_check)
{
    for (int tries = 0; tries < MAX_SWAP_TRIES; tries++) {
        pdk_sheet_t sheet;
        uint64_t version;
        bool edited = false;
        if (!fetch_sheet(daemon, server, &sheet, &version))
            return false;
        for (const change_t *change = changes->list; change < changes->list + changes->count; change++) {
            const int result = is_for_counter(change) ? 0 : edit_entry(server, &sheet, change);
            if (result < 0 && (!changes->lenient || change->kind >= CHANGE_LABEL))
                return false;
            edited |= result > 0;
        }
        if (only_check || !edited || cell_write_sheet(&process_of(server)->cell, &sheet, version))
            return true;
    }
    return false;
}

/* False if the result does not fit. */
static bool compute_counter(const changes_t *changes, const char *name, paddock_counter_value_t *value)
{
    bool is_touched = false, grows = false;
    for (const change_t *change = changes->list; change < changes->list + changes->count; change++) {
        if (!is_for_counter(change) || strcmp(change->name, name) != 0)
            continue;
        is_touched = true;
        grows |= change->kind != CHANGE_COUNTER_ADD || change->number > 0;
        if (change->kind == CHANGE_COUNTER_CAPACITY)
            value->capacity = change->number;
        else if (change->kind == CHANGE_COUNTER_SET)
            value->count = change->number;
        else if (__builtin_add_overflow(value->count, change->number, &value->count))
            value->count = INT64_MAX;
    }
    const bool overflows = grows && value->count > value->capacity;
    if (!is_touched || (value->count >= 0 && !overflows))
        return true;
    value->count = overflows ? value->capacity : 0;
    return changes->lenient;
}

typedef struct {
    int64_t added[PADDOCK_MAX_COUNTERS];
    int64_t capacity[PADDOCK_MAX_COUNTERS]; /* -1: as it was */
} counter_edits_t;

/* A swap, so that the game's own additions meanwhile can neither be lost nor overbook it. */
static bool change_count(const server_t *server, uint32_t number, const changes_t *changes, bool only_check,
                         counter_edits_t *edits)
{
    cell_t *cell = &process_of(server)->cell;
    for (int tries = 0; tries < MAX_SWAP_TRIES; tries++) {
        paddock_counter_value_t before[PADDOCK_MAX_COUNTERS];
        if (cell_read_counters(cell, before) <= number)
            return false;
        paddock_counter_value_t after = before[number];
        if (!compute_counter(changes, server->revision->spec->counters[number].name, &after))
            return false;
        edits->capacity[number] = after.capacity == before[number].capacity ? -1 : after.capacity;
        if (only_check || after.count == before[number].count)
            return true;
        if (cell_swap_count(cell, number, before[number].count, after.count)) {
            edits->added[number] = after.count - before[number].count;
            return true;
        }
    }
    return false;
}

static void undo_counts(const server_t *server, const counter_edits_t *edits)
{
    const fleet_spec_t *spec = server->revision->spec;
    for (uint32_t number = 0; number < spec->counter_count; number++) {
        const change_t back = {CHANGE_COUNTER_ADD, spec->counters[number].name, NULL, -edits->added[number]};
        counter_edits_t ignored;
        if (back.number)
            change_count(server, number, &(changes_t){&back, 1, true}, false, &ignored);
    }
}

bool data_make_changes(void *context, server_t *server, const changes_t *changes, bool only_check)
{
    const fleet_spec_t *spec = server->revision->spec;
    cell_t *cell = &process_of(server)->cell;
    counter_edits_t edits = {0};
    bool is_whole = true;
    for (const change_t *change = changes->list; change < changes->list + changes->count; change++)
        is_whole &= changes->lenient || !is_for_counter(change) || spec_find_gauge(spec, false, change->name) >= 0;
    for (uint32_t number = 0; is_whole && number < spec->counter_count; number++)
        is_whole = change_count(server, number, changes, only_check, &edits);
    if (!is_whole || !change_sheet(context, server, changes, only_check)) {
        undo_counts(server, &edits);
        return false;
    }
    if (only_check)
        return true;
    for (uint32_t number = 0; number < spec->counter_count; number++)
        if (edits.capacity[number] >= 0)
            cell_set_capacity(cell, number, edits.capacity[number]);
    cell_announce_changes(cell);
    return true;
}

/* The configuration has checked that they fit. */
void data_set_first_labels(daemon_t *daemon, server_t *server)
{
    const fleet_spec_t *spec = server->revision->spec;
    pdk_sheet_t sheet;
    uint64_t version;
    if (!spec->label_count || !fetch_sheet(daemon, server, &sheet, &version))
        return;
    for (uint32_t i = 0; i < spec->label_count; i++)
        pdk_set_entry(&sheet, PDK_TAG_LABEL, spec->labels[i].key, spec->labels[i].value);
    cell_write_sheet(&process_of(server)->cell, &sheet, version);
}

static json_t *render_entries(const pdk_sheet_t *sheet, int tag)
{
    json_t *rendered = tag >= PDK_TAG_VALUE ? json_array() : json_object();
    for (pdk_entry_t entry = {0}; pdk_next_entry(sheet, tag, &entry);) {
        json_t *key = json_printable(entry.key);
        if (tag >= PDK_TAG_VALUE)
            json_array_append(rendered, key);
        else
            json_object_set_new(rendered, json_string_value(key), json_printable(entry.value));
        json_decref(key);
    }
    return rendered;
}

json_t *data_render(void *context, const server_t *server)
{
    const fleet_spec_t *spec = server->revision->spec;
    paddock_counter_value_t values[PADDOCK_MAX_COUNTERS];
    json_t *counters = json_object(), *lists = json_object();
    const uint32_t count = cell_read_counters(&process_of(server)->cell, values);
    for (uint32_t i = 0; i < count; i++)
        json_object_set_new(
            counters, spec->counters[i].name,
            json_pack("{s:I, s:I}", "count", (json_int_t)values[i].count, "capacity", (json_int_t)values[i].capacity));
    pdk_sheet_t sheet;
    uint64_t version;
    fetch_sheet(context, server, &sheet, &version);
    for (int list = 0; list < (int)spec->list_count; list++)
        json_object_set_new(lists, spec->lists[list].name,
                            json_pack("{s:i, s:o}", "capacity",
                                      pdk_sheet_capacity(&sheet, list, declared_capacity(server, list)), "values",
                                      render_entries(&sheet, PDK_TAG_VALUE + list)));
    return json_pack("{s:o, s:o, s:o, s:o}", "counters", counters, "lists", lists, "labels",
                     render_entries(&sheet, PDK_TAG_LABEL), "annotations", render_entries(&sheet, PDK_TAG_ANNOTATION));
}
