/* The rows of `paddock top`: what they say, and their order. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/output.h"
#include "cli/status.h"
#include "cli/top_view.h"

enum {
    FLEET_NAME,
    FLEET_VERSION,
    FLEET_STATE,
    FLEET_WANTED,
    FLEET_STARTING,
    FLEET_READY,
    FLEET_ALLOCATED,
    FLEET_DRAINING,
    FLEET_BAR,
    FLEET_SLOTS,
    FLEET_SEATS,
    FLEET_PLAYERS,
    FLEET_CPU,
    FLEET_MEMORY,
    FLEET_COLUMN_COUNT,
};

static const screen_column_t FLEET_COLUMNS[FLEET_COLUMN_COUNT] = {
    [FLEET_NAME] = {.title = "FLEET"},
    [FLEET_VERSION] = {.title = "VERSION", .rank = 13, .optional = true},
    [FLEET_STATE] = {.title = "STATE", .rank = 2},
    [FLEET_WANTED] = {.title = "WANTED", .rank = 9, .right = true},
    [FLEET_STARTING] = {.title = "STARTING", .rank = 10, .right = true},
    [FLEET_READY] = {.title = "READY", .rank = 4, .right = true},
    [FLEET_ALLOCATED] = {.title = "ALLOCATED", .rank = 11, .right = true},
    [FLEET_DRAINING] = {.title = "DRAINING", .rank = 12, .right = true},
    [FLEET_BAR] = {.title = "IN USE", .rank = 3, .optional = true},
    [FLEET_SLOTS] = {.title = "SLOTS", .rank = 1, .right = true},
    [FLEET_SEATS] = {.title = "SEATS", .rank = 6, .right = true, .optional = true},
    [FLEET_PLAYERS] = {.title = "PLAYERS", .rank = 5, .right = true, .optional = true},
    [FLEET_CPU] = {.title = "CPU%", .rank = 7, .right = true, .least_width = 5},
    [FLEET_MEMORY] = {.title = "MEMORY", .rank = 8, .right = true},
};

static const screen_column_t SERVER_COLUMNS[TOP_COLUMN_COUNT] = {
    [TOP_SERVER] = {.title = "SERVER", .rank = 8},
    [TOP_INDEX] = {.title = "INDEX"},
    [TOP_VERSION] = {.title = "VERSION", .rank = 11, .optional = true},
    [TOP_STATE] = {.title = "STATE", .rank = 1, .least_width = 9},
    [TOP_PID] = {.title = "PID", .rank = 10, .right = true},
    [TOP_PORT] = {.title = "PORT", .rank = 9, .right = true, .optional = true},
    [TOP_SLOTS] = {.title = "SLOTS", .rank = 5, .right = true},
    [TOP_SEATS] = {.title = "SEATS", .rank = 6, .right = true, .optional = true},
    [TOP_PLAYERS] = {.title = "PLAYERS", .rank = 4, .right = true, .optional = true},
    [TOP_CPU] = {.title = "CPU%", .rank = 2, .right = true, .least_width = 5},
    [TOP_MEMORY] = {.title = "MEMORY", .rank = 3, .right = true},
    [TOP_AGE] = {.title = "AGE", .rank = 7, .right = true, .least_width = 6},
    [TOP_CAUSE] = {.title = "CAUSE", .rank = 12, .optional = true},
};

static void set_share(screen_cell_t *cell, int64_t part, int64_t whole)
{
    if (whole > 0)
        screen_set(cell, INK_PLAIN, "%" PRId64 "/%" PRId64, part, whole);
    else if (part >= 0)
        screen_set(cell, INK_PLAIN, "%" PRId64, part);
}

static void set_count(screen_cell_t *cell, ink_t ink, uint32_t count)
{
    screen_set(cell, count ? ink : INK_FAINT, "%u", count);
}

void top_describe_load(const top_load_t *load, screen_cell_t cells[3])
{
    set_share(&cells[0], load->players, load->player_capacity);
    if (load->cpu_permille >= 0)
        screen_set(&cells[1], INK_PLAIN, "%.1f", (double)load->cpu_permille / 10);
    if (load->memory_bytes >= 0)
        screen_set(&cells[2], INK_PLAIN, "%s", size_format((uint64_t)load->memory_bytes).text);
}

static void describe_capacity(const paddock_board_fleet_t *fleet, const top_load_t *load, screen_cell_t *cells)
{
    int64_t used = load->used_slots > 0 ? load->used_slots : 0;
    int64_t all = used + fleet->free_slots;
    if (fleet->flags & PADDOCK_FLEET_PERSISTENT)
        return;
    ink_t ink = fleet->free_slots * INT64_C(5) <= all ? INK_WARNING : INK_BUSY;
    cells[FLEET_BAR] = (screen_cell_t){.ink = fleet->free_slots ? ink : INK_BAD, .part = used, .whole = all ? all : 1};
    screen_set(&cells[FLEET_SLOTS], INK_PLAIN, "%" PRId64 "/%" PRId64, used, all);
}

static void fill_fleet_row(const void *context, size_t row, screen_cell_t *cells)
{
    const top_model_t *model = context;
    const paddock_board_fleet_t *fleet = &model->snapshot.fleets[row];
    const char *state = describe_fleet_state(fleet);
    ink_t ink = strcmp(state, "running") == 0 ? INK_GOOD : INK_WARNING;
    screen_set(&cells[FLEET_NAME], INK_STRONG, "%s", fleet->name);
    screen_set(&cells[FLEET_VERSION], INK_PLAIN, "%s", fleet->version);
    screen_set(&cells[FLEET_STATE], fleet->problem[0] ? INK_BAD : ink, "%s", state);
    set_count(&cells[FLEET_WANTED], INK_PLAIN, fleet->wanted);
    set_count(&cells[FLEET_STARTING], INK_WARNING, fleet->starting);
    set_count(&cells[FLEET_READY], INK_GOOD, fleet->ready);
    set_count(&cells[FLEET_ALLOCATED], INK_BUSY, fleet->allocated);
    set_count(&cells[FLEET_DRAINING], INK_WARNING, fleet->draining);
    screen_set(&cells[FLEET_SEATS], INK_PLAIN, "%s", status_seats(snapshot_fleet_seats(fleet)).text);
    describe_capacity(fleet, &model->fleet_loads[row], cells);
    top_describe_load(&model->fleet_loads[row], &cells[FLEET_PLAYERS]);
}

screen_table_t top_fleet_table(const top_model_t *model)
{
    return (screen_table_t){FLEET_COLUMNS, FLEET_COLUMN_COUNT, -1, false, model->snapshot.fleet_count, fill_fleet_row,
                            model};
}

static ink_t ink_of_state(uint32_t state)
{
    if (state == PADDOCK_SERVER_READY)
        return INK_GOOD;
    return state == PADDOCK_SERVER_ALLOCATED || state == PADDOCK_SERVER_RESERVED ? INK_BUSY : INK_WARNING;
}

static void fill_server_row(const void *context, size_t number, screen_cell_t *cells)
{
    const top_view_t *view = context;
    const top_server_t *entry = &view->rows[number];
    const paddock_board_server_t *row = &entry->server->row;
    const paddock_board_revision_t *revision = entry->server->revision;
    screen_set(&cells[TOP_SERVER], INK_PLAIN, "%s", row->id);
    screen_set(&cells[TOP_INDEX], INK_PLAIN, "%s/%u", revision->fleet, row->index);
    screen_set(&cells[TOP_VERSION], INK_PLAIN, "%s", revision->version);
    screen_set(&cells[TOP_STATE], ink_of_state(row->state), "%s", paddock_server_state_name(row->state));
    if (row->pid)
        screen_set(&cells[TOP_PID], INK_PLAIN, "%d", row->pid);
    if (row->port_count)
        screen_set(&cells[TOP_PORT], INK_PLAIN, "%u", row->ports[0]);
    set_share(&cells[TOP_SLOTS], entry->load.used_slots, revision->slots);
    screen_set(&cells[TOP_SEATS], INK_PLAIN, "%s", status_seats(snapshot_server_seats(entry->server)).text);
    top_describe_load(&entry->load, &cells[TOP_PLAYERS]);
    if (row->started_unix_ms)
        screen_set(&cells[TOP_AGE], INK_PLAIN, "%s",
                   status_span(row->started_unix_ms, view->model->taken_unix_ms).text);
    screen_set(&cells[TOP_CAUSE], INK_PLAIN, "%s", row->cause);
}

screen_table_t top_server_table(const top_view_t *view)
{
    return (screen_table_t){
        SERVER_COLUMNS, TOP_COLUMN_COUNT, (int)view->sorted, view->descending, view->row_count, fill_server_row, view};
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* The snapshot has its servers by fleet and index. */
static int compare_places(const top_server_t *a, const top_server_t *b)
{
    return compare_numbers(a->server - b->server, 0);
}

static int64_t used_seats(const top_server_t *entry)
{
    snapshot_seats_t seats = snapshot_server_seats(entry->server);
    return (int64_t)seats.taken + seats.held;
}

static int compare_in(top_column_t column, const top_server_t *a, const top_server_t *b)
{
    const paddock_board_server_t *first = &a->server->row, *second = &b->server->row;
    switch (column) {
    case TOP_SERVER:
        return strcmp(first->id, second->id);
    case TOP_VERSION:
        return strverscmp(a->server->revision->version, b->server->revision->version);
    case TOP_STATE:
        return strcmp(paddock_server_state_name(first->state), paddock_server_state_name(second->state));
    case TOP_PID:
        return compare_numbers(first->pid, second->pid);
    case TOP_PORT:
        return compare_numbers(first->ports[0], second->ports[0]);
    case TOP_SLOTS:
        return compare_numbers(a->load.used_slots, b->load.used_slots);
    case TOP_SEATS:
        return compare_numbers(used_seats(a), used_seats(b));
    case TOP_PLAYERS:
        return compare_numbers(a->load.players, b->load.players);
    case TOP_CPU:
        return compare_numbers(a->load.cpu_permille, b->load.cpu_permille);
    case TOP_MEMORY:
        return compare_numbers(a->load.memory_bytes, b->load.memory_bytes);
    case TOP_AGE:
        return compare_numbers(second->started_unix_ms, first->started_unix_ms);
    case TOP_CAUSE:
        return strcmp(first->cause, second->cause);
    default:
        return compare_places(a, b);
    }
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const top_view_t *view = context;
    int order = view->descending ? compare_in(view->sorted, b, a) : compare_in(view->sorted, a, b);
    return order ? order : compare_places(a, b);
}

static bool passes(const snapshot_server_t *server, const char *filter)
{
    char words[512];
    snprintf(words, sizeof words, "%s %s/%u %s %s", server->row.id, server->revision->fleet, server->row.index,
             server->revision->version, paddock_server_state_name(server->row.state));
    return strcasestr(words, filter);
}

int top_list_servers(top_view_t *view)
{
    const top_model_t *model = view->model;
    free(view->rows);
    view->row_count = 0;
    view->rows = calloc(model->snapshot.server_count + 1, sizeof *view->rows);
    if (!view->rows)
        return output_fail(EXIT_FAILED, "out of memory");
    for (size_t i = 0; i < model->snapshot.server_count; i++)
        if (passes(model->servers[i].server, view->filter))
            view->rows[view->row_count++] = model->servers[i];
    qsort_r(view->rows, view->row_count, sizeof *view->rows, compare_rows, view);
    return EXIT_DONE;
}
