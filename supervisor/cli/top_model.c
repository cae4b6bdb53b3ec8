#include "cli/top_model.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/output.h"

static const top_load_t NO_LOAD = {TOP_UNKNOWN, TOP_UNKNOWN, TOP_UNKNOWN, TOP_UNKNOWN, TOP_UNKNOWN};

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const top_server_t *)a)->server->row.id, ((const top_server_t *)b)->server->row.id);
}

/* A game may set a counter to any number, so the sum stops at the largest. */
static void add_amount(int64_t *sum, int64_t amount)
{
    if (amount >= 0 && __builtin_add_overflow(*sum < 0 ? 0 : *sum, amount, sum))
        *sum = INT64_MAX;
}

static void add_load(top_load_t *sum, const top_load_t *load)
{
    add_amount(&sum->cpu_permille, load->cpu_permille);
    add_amount(&sum->memory_bytes, load->memory_bytes);
    add_amount(&sum->players, load->players);
    add_amount(&sum->player_capacity, load->player_capacity);
    add_amount(&sum->used_slots, load->used_slots);
}

static int64_t cpu_since(const top_model_t *before, const top_server_t *now, int64_t now_ms)
{
    if (!before->has_snapshot || !now->usage.known || now_ms <= before->taken_ms)
        return TOP_UNKNOWN;
    const top_server_t *then = bsearch(now, before->servers, before->snapshot.server_count, sizeof *now, compare_ids);
    if (!then || !then->usage.known || then->usage.cpu_ms > now->usage.cpu_ms)
        return TOP_UNKNOWN;
    return (int64_t)(now->usage.cpu_ms - then->usage.cpu_ms) * 1000 / (now_ms - before->taken_ms);
}

/* Without a supervisor the pids on the board go stale, and may be another process's. */
static top_server_t measure(const top_model_t *before, const snapshot_t *snapshot, size_t number, int64_t now_ms)
{
    const snapshot_server_t *server = &snapshot->servers[number];
    const paddock_counter_value_t *players = snapshot_players(server);
    top_server_t entry = {.server = server, .load = NO_LOAD};
    if (before->running)
        entry.usage = usage_read(&snapshot->host, &server->row);
    entry.load.cpu_permille = cpu_since(before, &entry, now_ms);
    entry.load.used_slots = (int64_t)server->slot_count;
    if (entry.usage.known)
        entry.load.memory_bytes = (int64_t)entry.usage.memory_bytes;
    if (players) {
        entry.load.players = players->count;
        entry.load.player_capacity = players->capacity;
    }
    return entry;
}

/* Fleets and servers are both in the order of the fleets' names. */
static void sum_loads(top_model_t *model)
{
    const snapshot_t *snapshot = &model->snapshot;
    model->host_load = NO_LOAD;
    for (size_t fleet = 0, next = 0; fleet < snapshot->fleet_count; fleet++) {
        model->fleet_loads[fleet] = NO_LOAD;
        for (; next < snapshot->server_count; next++) {
            int order = strcmp(snapshot->servers[next].revision->fleet, snapshot->fleets[fleet].name);
            if (order > 0)
                break;
            if (order == 0)
                add_load(&model->fleet_loads[fleet], &model->servers[next].load);
        }
        add_load(&model->host_load, &model->fleet_loads[fleet]);
    }
}

static void drop_snapshot(top_model_t *model)
{
    if (model->has_snapshot)
        snapshot_free(&model->snapshot);
    free(model->servers);
    free(model->fleet_loads);
}

static int take_snapshot(top_model_t *model)
{
    snapshot_t snapshot;
    int status = snapshot_take(&model->reader.board, NULL, true, &snapshot);
    if (status != EXIT_DONE)
        return status;
    top_server_t *servers = calloc(snapshot.server_count + 1, sizeof *servers);
    top_load_t *fleet_loads = calloc(snapshot.fleet_count + 1, sizeof *fleet_loads);
    if (!servers || !fleet_loads) {
        free(servers);
        free(fleet_loads);
        snapshot_free(&snapshot);
        return output_fail(EXIT_FAILED, "out of memory");
    }
    int64_t now_ms = clock_monotonic_ms();
    for (size_t i = 0; i < snapshot.server_count; i++)
        servers[i] = measure(model, &snapshot, i, now_ms);
    drop_snapshot(model);
    model->snapshot = snapshot;
    model->has_snapshot = true;
    model->servers = servers;
    model->fleet_loads = fleet_loads;
    model->taken_ms = now_ms;
    model->taken_unix_ms = clock_unix_ms();
    sum_loads(model);
    qsort(servers, snapshot.server_count, sizeof *servers, compare_ids);
    return EXIT_DONE;
}

/* Bounded, so that a busy host cannot keep it going. */
static void read_events(top_model_t *model)
{
    paddock_board_t *board = &model->reader.board;
    uint64_t last = paddock_board_last_sequence(board);
    paddock_board_event_t event = {0};
    while (event.sequence < last && paddock_board_next_event(board, &event, NULL) > 0)
        model->events[model->event_count++ % TOP_EVENTS] = event;
}

static bool note_trouble(top_model_t *model, int result)
{
    if (result < 0 && result != PADDOCK_ERROR_NO_BOARD)
        text_copy(model->trouble, sizeof model->trouble,
                  result == PADDOCK_ERROR_SYSTEM ? strerror(errno) : paddock_strerror(result));
    return result < 0;
}

int top_model_refresh(top_model_t *model)
{
    paddock_board_t *board = &model->reader.board;
    paddock_board_host_t host;
    model->trouble[0] = '\0';
    if (!model->has_board && note_trouble(model, paddock_board_open(board, model->reader.dir)))
        return EXIT_DONE;
    model->has_board = true;
    model->running = paddock_board_running(board);
    read_events(model);
    return note_trouble(model, paddock_board_host(board, &host)) ? EXIT_DONE : take_snapshot(model);
}

void top_model_free(top_model_t *model)
{
    drop_snapshot(model);
    if (model->has_board)
        paddock_board_close(&model->reader.board);
}
