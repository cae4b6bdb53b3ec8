#include "cli/snapshot.h"

#include "cli/command.h"
#include "cli/output.h"

static int compare_numbers(uint32_t a, uint32_t b)
{
    return (a > b) - (a < b);
}

static int compare_fleets(const void *a, const void *b)
{
    return strcmp(((const paddock_board_fleet_t *)a)->name, ((const paddock_board_fleet_t *)b)->name);
}

static int compare_servers(const void *first, const void *second)
{
    const snapshot_server_t *a = first;
    const snapshot_server_t *b = second;
    int order = strcmp(a->revision->fleet, b->revision->fleet);
    return order ? order : compare_numbers(a->row.index, b->row.index);
}

static int compare_slots(const void *first, const void *second)
{
    const paddock_board_slot_t *a = first;
    const paddock_board_slot_t *b = second;
    int order = strcmp(a->server, b->server);
    return order ? order : compare_numbers(a->slot, b->slot);
}

static bool is_wanted(const char *name, const char *fleet)
{
    return !fleet || strcmp(name, fleet) == 0;
}

static bool read_fleets(const paddock_board_t *board, const char *fleet, snapshot_t *snapshot)
{
    uint32_t rows = paddock_board_rows(board, PADDOCK_BOARD_FLEETS);
    snapshot->fleets = calloc(rows + 1, sizeof(*snapshot->fleets));
    if (!snapshot->fleets)
        return false;
    for (uint32_t row = 0; row < rows; row++) {
        paddock_board_fleet_t *next = &snapshot->fleets[snapshot->fleet_count];
        if (paddock_board_fleet(board, row, next) > 0 && is_wanted(next->name, fleet))
            snapshot->fleet_count++;
    }
    qsort(snapshot->fleets, snapshot->fleet_count, sizeof(*snapshot->fleets), compare_fleets);
    return true;
}

/* A revision is read when a server first needs it, so it is never older than that server's row. */
static const paddock_board_revision_t *read_revision(const paddock_board_t *board, uint32_t row, uint32_t rows,
                                                     snapshot_t *snapshot)
{
    if (row >= rows)
        return NULL;
    paddock_board_revision_t *revision = &snapshot->revisions[row];
    return revision->fleet[0] || paddock_board_revision(board, row, revision) > 0 ? revision : NULL;
}

static bool read_servers(const paddock_board_t *board, const char *fleet, snapshot_t *snapshot)
{
    uint32_t rows = paddock_board_rows(board, PADDOCK_BOARD_SERVERS);
    uint32_t revision_rows = paddock_board_rows(board, PADDOCK_BOARD_REVISIONS);
    snapshot->servers = calloc(rows + 1, sizeof(*snapshot->servers));
    snapshot->revisions = calloc(revision_rows + 1, sizeof(*snapshot->revisions));
    if (!snapshot->servers || !snapshot->revisions)
        return false;
    for (uint32_t row = 0; row < rows; row++) {
        snapshot_server_t *next = &snapshot->servers[snapshot->server_count];
        if (paddock_board_server(board, row, &next->row) <= 0)
            continue;
        next->revision = read_revision(board, next->row.revision_row, revision_rows, snapshot);
        if (next->revision && is_wanted(next->revision->fleet, fleet))
            snapshot->server_count++;
    }
    qsort(snapshot->servers, snapshot->server_count, sizeof(*snapshot->servers), compare_servers);
    return true;
}

static void attach_slots(snapshot_server_t *server, const paddock_board_slot_t *slots, size_t count)
{
    size_t first = 0;
    for (size_t end = count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(slots[middle].server, server->row.id) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    server->slots = slots + first;
    while (first < count && strcmp(slots[first++].server, server->row.id) == 0)
        server->slot_count++;
}

static bool read_slots(const paddock_board_t *board, snapshot_t *snapshot)
{
    uint32_t rows = paddock_board_rows(board, PADDOCK_BOARD_SLOTS);
    size_t count = 0;
    snapshot->slots = calloc(rows + 1, sizeof(*snapshot->slots));
    if (!snapshot->slots)
        return false;
    for (uint32_t row = 0; row < rows; row++)
        count += paddock_board_slot(board, row, &snapshot->slots[count]) > 0;
    qsort(snapshot->slots, count, sizeof(*snapshot->slots), compare_slots);
    for (size_t i = 0; i < snapshot->server_count; i++)
        attach_slots(&snapshot->servers[i], snapshot->slots, count);
    return true;
}

static bool read_upstreams(const paddock_board_t *board, snapshot_t *snapshot)
{
    uint32_t rows = paddock_board_rows(board, PADDOCK_BOARD_UPSTREAMS);
    snapshot->upstreams = calloc(rows + 1, sizeof(*snapshot->upstreams));
    for (uint32_t row = 0; snapshot->upstreams && row < rows; row++)
        snapshot->upstream_count +=
            paddock_board_upstream(board, row, &snapshot->upstreams[snapshot->upstream_count]) > 0;
    return snapshot->upstreams != NULL;
}

int snapshot_take(const paddock_board_t *board, const char *fleet, bool with_servers, snapshot_t *snapshot)
{
    *snapshot = (snapshot_t){0};
    int result = paddock_board_host(board, &snapshot->host);
    if (result < 0)
        return output_fail(EXIT_FAILED, "cannot read the board: %s", paddock_strerror(result));
    if (read_fleets(board, fleet, snapshot) && read_upstreams(board, snapshot) &&
        (!with_servers || (read_servers(board, fleet, snapshot) && read_slots(board, snapshot))))
        return EXIT_DONE;
    snapshot_free(snapshot);
    return output_fail(EXIT_FAILED, "out of memory");
}

void snapshot_free(snapshot_t *snapshot)
{
    free(snapshot->fleets);
    free(snapshot->servers);
    free(snapshot->revisions);
    free(snapshot->slots);
    free(snapshot->upstreams);
}

bool snapshot_names_server(const char *name, const char *id, const char *fleet, uint32_t index)
{
    char place[PADDOCK_NAME_SIZE + 16];
    if (!strchr(name, '/'))
        return strcmp(name, id) == 0;
    snprintf(place, sizeof(place), "%s/%u", fleet, index);
    return strcmp(name, place) == 0;
}

const snapshot_server_t *snapshot_find_server(const snapshot_t *snapshot, const char *name)
{
    for (size_t i = 0; i < snapshot->server_count; i++) {
        const snapshot_server_t *server = &snapshot->servers[i];
        if (snapshot_names_server(name, server->row.id, server->revision->fleet, server->row.index))
            return server;
    }
    return NULL;
}

const paddock_counter_value_t *snapshot_players(const snapshot_server_t *server)
{
    for (uint32_t i = 0; i < server->row.counter_count; i++)
        if (strcmp(server->revision->counter_names[i], "players") == 0)
            return &server->row.counters[i];
    return NULL;
}

snapshot_seats_t snapshot_fleet_seats(const paddock_board_fleet_t *fleet)
{
    return (snapshot_seats_t){fleet->free_seats + fleet->held_seats + fleet->taken_seats, fleet->taken_seats,
                              fleet->held_seats};
}

snapshot_seats_t snapshot_server_seats(const snapshot_server_t *server)
{
    snapshot_seats_t seats = {0};
    for (size_t i = 0; i < server->slot_count; i++) {
        seats.all += server->slots[i].seats;
        seats.taken += server->slots[i].taken_seats;
        seats.held += server->slots[i].held_seats;
    }
    return seats;
}
