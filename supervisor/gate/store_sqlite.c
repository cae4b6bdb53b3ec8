/* The requests of one turn of the loop run in one transaction, and are answered after it. */
#include <event2/event.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "gate/store_backend.h"
#include "gate/store_file.h"

enum {
    VERSIONS_PER_RESERVATION = 1 << 24,
    SWEEP_RECORDS = 256,
    SWEEP_PAUSE_US = 1000, /* while more has expired */
};

typedef enum {
    BEGIN,
    COMMIT,
    ROLLBACK,
    READ,
    READ_PAGE,
    COUNT,
    WRITE,
    REMOVE,
    RESERVE,
    SWEEP,
    STATEMENTS,
} statement_t;

#define ALIVE "(expires_ms IS NULL OR expires_ms > ?3)"
static const char *const sql[STATEMENTS] = {
    [BEGIN] = "BEGIN",
    [COMMIT] = "COMMIT",
    [ROLLBACK] = "ROLLBACK",
    [READ] = ("SELECT version, value, expires_ms IS NULL FROM records WHERE shelf = ?1 AND id = ?2 AND " ALIVE),
    [READ_PAGE] = ("SELECT version, value, id FROM records WHERE shelf = ?1 AND id >= ?2 AND " ALIVE " ORDER BY id"),
    [COUNT] = "SELECT count(*) FROM records WHERE shelf = ?1 AND id >= ?2",
    [WRITE] = "REPLACE INTO records (shelf, id, expires_ms, version, value) VALUES (?1, ?2, ?3, ?4, ?5)",
    [REMOVE] = "DELETE FROM records WHERE shelf = ?1 AND id = ?2",
    [RESERVE] = "UPDATE versions SET reserved = reserved + ?1 RETURNING reserved",
    [SWEEP] =
        "DELETE FROM records WHERE (shelf, id) IN (SELECT shelf, id FROM records WHERE expires_ms <= ?1 LIMIT ?2)",
};

typedef struct {
    store_backend_t backend;
    store_file_t file;
    sqlite3_stmt *statements[STATEMENTS];
    struct event *turn, *upkeep;
    list_t waiting;
    uint64_t last_version, reserved_version;
    int64_t now_ms; /* by the wall clock, because lifetimes go on across a reboot */
    bool must_sync, down;
    int failure; /* SQLite's code for the first thing that went wrong in this transaction */
} sqlite_store_t;

/* True if there is a row. Otherwise the statement is ready to run again. */
static bool step(sqlite_store_t *store, sqlite3_stmt *statement)
{
    int code = store->failure ? SQLITE_DONE : sqlite3_step(statement);
    if (code == SQLITE_ROW)
        return true;
    if (code != SQLITE_DONE)
        store->failure = code;
    sqlite3_reset(statement);
    return false;
}

static sqlite3_stmt *with_key(sqlite_store_t *store, statement_t which, store_key_t key)
{
    sqlite3_stmt *statement = store->statements[which];
    sqlite3_bind_text(statement, 1, key.shelf, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, key.id ? key.id : "", -1, SQLITE_STATIC);
    if (which == READ || which == READ_PAGE)
        sqlite3_bind_int64(statement, 3, store->now_ms);
    return statement;
}

static bool add_row(store_request_t *request, const char *id, sqlite3_stmt *row)
{
    const char *text = (const char *)sqlite3_column_text(row, 1);
    return text && store_add_record(request, id, text, (size_t)sqlite3_column_bytes(row, 1),
                                    (uint64_t)sqlite3_column_int64(row, 0));
}

static store_result_t run_get(sqlite_store_t *store, store_request_t *request)
{
    bool good = true;
    for (size_t i = 0; good && i < request->count; i++) {
        sqlite3_stmt *row = with_key(store, READ, request->items[i].key);
        good = step(store, row) ? add_row(request, NULL, row) : store_add_record(request, NULL, NULL, 0, 0);
        sqlite3_reset(row);
    }
    return good ? STORE_DONE : STORE_DOWN;
}

static store_result_t run_list(sqlite_store_t *store, store_request_t *request)
{
    store_key_t after = request->items[0].key;
    sqlite3_stmt *row = with_key(store, READ_PAGE, after);
    bool good = true;
    while (good && request->record_count < request->limit && step(store, row)) {
        const char *id = (const char *)sqlite3_column_text(row, 2);
        good = id && (text_equal(id, after.id) || add_row(request, id, row));
    }
    sqlite3_reset(row);
    return good ? STORE_DONE : STORE_DOWN;
}

static store_result_t run_count(sqlite_store_t *store, store_request_t *request)
{
    sqlite3_stmt *row = with_key(store, COUNT, request->items[0].key);
    while (step(store, row))
        request->version = (uint64_t)sqlite3_column_int64(row, 0);
    return STORE_DONE;
}

/* Versions are reserved in blocks, which saves every commit a page. */
static void reserve_versions(sqlite_store_t *store)
{
    sqlite3_stmt *row = store->statements[RESERVE];
    sqlite3_bind_int(row, 1, VERSIONS_PER_RESERVATION);
    while (step(store, row)) {
        store->reserved_version = (uint64_t)sqlite3_column_int64(row, 0);
        store->last_version = store->reserved_version - VERSIONS_PER_RESERVATION;
    }
    store->must_sync = true;
}

static void write_item(sqlite_store_t *store, const store_item_t *item, uint64_t version)
{
    sqlite3_stmt *statement = with_key(store, item->text ? WRITE : REMOVE, item->key);
    if (item->text) {
        if (item->lifetime_ms)
            sqlite3_bind_int64(statement, 3, store->now_ms + item->lifetime_ms);
        else
            sqlite3_bind_null(statement, 3);
        sqlite3_bind_int64(statement, 4, (int64_t)version);
        sqlite3_bind_text(statement, 5, item->text, -1, SQLITE_STATIC);
    }
    step(store, statement);
}

static store_result_t run_commit(sqlite_store_t *store, store_request_t *request)
{
    bool lasting = false;
    for (const store_item_t *item = request->items; item < request->items + request->count; item++) {
        sqlite3_stmt *row = with_key(store, READ, item->key);
        bool present = step(store, row);
        uint64_t version = present ? (uint64_t)sqlite3_column_int64(row, 0) : 0;
        bool was_lasting = present && sqlite3_column_int(row, 2);
        sqlite3_reset(row);
        if (item->expected != STORE_ANY_VERSION && item->expected != version)
            return STORE_CONFLICT;
        lasting |= !item->only_check && (was_lasting || (item->text && !item->lifetime_ms));
    }
    store->must_sync |= lasting;
    if (store->last_version >= store->reserved_version)
        reserve_versions(store);
    request->version = ++store->last_version;
    for (size_t i = 0; i < request->count; i++)
        if (!request->items[i].only_check)
            write_item(store, &request->items[i], request->version);
    return STORE_DONE;
}

static void begin(sqlite_store_t *store)
{
    store->failure = SQLITE_OK;
    store->must_sync = false;
    store->now_ms = clock_unix_ms();
    step(store, store->statements[BEGIN]);
}

static bool end(sqlite_store_t *store)
{
    step(store, store->statements[COMMIT]);
    if (!store->failure && store->must_sync)
        store->failure = store_file_sync(&store->file);
    if (!store->failure)
        return true;
    if (!store->down)
        log_error("the store is down: " STORE_FILE_NAME ": %s", sqlite3_errstr(store->failure));
    store->down = true;
    store->reserved_version = 0; /* the reservation may have been part of it */
    store->failure = SQLITE_OK;
    if (!sqlite3_get_autocommit(store->file.database))
        step(store, store->statements[ROLLBACK]);
    return false;
}

static void run_turn(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor, (void)what;
    static store_result_t (*const run[])(sqlite_store_t *, store_request_t *) = {
        [STORE_GET] = run_get, [STORE_LIST] = run_list, [STORE_COUNT] = run_count, [STORE_COMMIT] = run_commit};
    sqlite_store_t *store = context;
    begin(store);
    list_for_each (node, &store->waiting) {
        store_request_t *request = container_of(node, store_request_t, link);
        request->result = run[request->verb](store, request);
    }
    /* Reads share a failure, because they may have seen what was rolled back. */
    bool kept = end(store);
    list_for_each_safe (node, &store->waiting) {
        store_request_t *request = container_of(node, store_request_t, link);
        store_finish(request, kept ? request->result : STORE_DOWN);
    }
}

/* Finds out by a write of its own whether the disk takes writes again. A checkpoint lets the log's space be reused. */
static void try_to_heal(sqlite_store_t *store)
{
    sqlite3_wal_checkpoint(store->file.database, NULL);
    begin(store);
    reserve_versions(store);
    store->down = !end(store);
    if (!store->down)
        log_info("the store is up again");
}

/* True if there may be more. */
static bool sweep(sqlite_store_t *store)
{
    begin(store);
    sqlite3_bind_int64(store->statements[SWEEP], 1, store->now_ms);
    sqlite3_bind_int(store->statements[SWEEP], 2, SWEEP_RECORDS);
    step(store, store->statements[SWEEP]);
    int removed = sqlite3_changes(store->file.database);
    return end(store) && removed == SWEEP_RECORDS;
}

static void run_upkeep(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor, (void)what;
    sqlite_store_t *store = context;
    if (store->down)
        try_to_heal(store);
    bool more = !store->down && sweep(store);
    evtimer_add(store->upkeep, more ? &(struct timeval){.tv_usec = SWEEP_PAUSE_US} : &(struct timeval){.tv_sec = 1});
}

static void submit(store_backend_t *backend, store_request_t *request)
{
    sqlite_store_t *store = container_of(backend, sqlite_store_t, backend);
    list_append(&store->waiting, &request->link);
    event_active(store->turn, EV_TIMEOUT, 0); /* behind all else that is ready in this turn */
}

static bool is_up(const store_backend_t *backend)
{
    return !container_of(backend, sqlite_store_t, backend)->down;
}

static void close_store(store_backend_t *backend)
{
    sqlite_store_t *store = container_of(backend, sqlite_store_t, backend);
    list_for_each_safe (node, &store->waiting)
        store_finish(container_of(node, store_request_t, link), STORE_DOWN);
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(store->statements[i]);
    store_file_close(&store->file);
    if (store->turn)
        event_free(store->turn);
    if (store->upkeep)
        event_free(store->upkeep);
    free(store);
}

static int start(sqlite_store_t *store, struct event_base *base, const char *state_dir, problem_t *problem)
{
    if (store_file_open(&store->file, state_dir, &store_schema, problem) < 0)
        return -1;
    sqlite3 *database = store->file.database;
    for (size_t i = 0; i < STATEMENTS; i++)
        if (sqlite3_prepare_v3(database, sql[i], -1, SQLITE_PREPARE_PERSISTENT, &store->statements[i], NULL))
            return problem_set(problem, "cannot use %s/" STORE_FILE_NAME ": %s", state_dir, sqlite3_errmsg(database));
    store->turn = evtimer_new(base, run_turn, store);
    store->upkeep = evtimer_new(base, run_upkeep, store);
    if (!store->turn || !store->upkeep)
        return problem_set(problem, "out of memory");
    evtimer_add(store->upkeep, &(struct timeval){0});
    return 0;
}

store_backend_t *store_sqlite_open(struct event_base *base, const char *state_dir, problem_t *problem)
{
    sqlite_store_t *store = calloc(1, sizeof *store);
    if (!store) {
        problem_set(problem, "out of memory");
        return NULL;
    }
    store->backend = (store_backend_t){.submit = submit, .is_up = is_up, .close = close_store};
    list_init(&store->waiting);
    if (start(store, base, state_dir, problem) == 0)
        return &store->backend;
    close_store(&store->backend);
    return NULL;
}
