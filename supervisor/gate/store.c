#include "gate/store_backend.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"

enum {
    MAX_WAITING_BYTES = 128 << 20,
    MAX_WAITING_HINTS = 65536,
    ENCODING = JSON_COMPACT | JSON_ENCODE_ANY,
    DECODING = JSON_DECODE_ANY | JSON_ALLOW_NUL,
};

struct store {
    store_backend_t *backend; /* NULL once it is shut down */
    struct event *delivery;
    list_t finished;
    size_t waiting_bytes;
    json_t *hints;
    store_hear_t *hear;
    void *hear_context;
};

/* Requests cannot be refused without one, and a callback that never runs would leave its caller stuck for good. */
static void *must_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory) {
        log_error("the store is out of memory");
        log_drain(1000);
        abort();
    }
    return memory;
}

static void store_forget_records(store_request_t *request)
{
    for (size_t i = 0; i < request->record_count; i++) {
        json_decref(request->records[i].value);
        if (request->verb == STORE_LIST)
            free((char *)request->records[i].id);
    }
    request->record_count = 0;
}

static void free_request(store_request_t *request)
{
    request->store->waiting_bytes -= request->bytes;
    store_forget_records(request);
    for (size_t i = 0; i < request->count; i++)
        free(request->items[i].text);
    free(request->records);
    free(request);
}

/* What these callbacks ask for waits for the next turn, so that a chain of requests cannot starve the sockets. */
static void answer_finished(store_t *store)
{
    list_t batch;
    list_insert_after(&store->finished, &batch);
    list_remove(&store->finished);
    list_for_each_safe (node, &batch) {
        store_request_t *request = container_of(node, store_request_t, link);
        if (request->read)
            request->read(request->context, request->result, request->records, request->record_count);
        else if (request->done)
            request->done(request->context, request->result, request->version);
        free_request(request);
    }
}

static void deliver(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor, (void)what;
    store_t *store = context;
    answer_finished(store);
    json_t *hints = store->hints;
    store->hints = NULL;
    for (size_t i = 0; i < json_array_size(hints) && store->hear; i++)
        store->hear(store->hear_context, json_array_get(hints, i));
    json_decref(hints);
}

static void deliver_soon(store_t *store)
{
    if (!evtimer_pending(store->delivery, NULL))
        evtimer_add(store->delivery, &(struct timeval){0});
}

void store_finish(store_request_t *request, store_result_t result)
{
    request->result = result;
    if (result != STORE_DONE) {
        store_forget_records(request);
        request->version = 0;
    }
    list_remove(&request->link);
    list_append(&request->store->finished, &request->link);
    deliver_soon(request->store);
}

bool store_add_record(store_request_t *request, const char *id, const char *text, size_t length, uint64_t version)
{
    bool listing = request->verb == STORE_LIST;
    if (request->record_count == request->limit)
        return false;
    const store_key_t *key = &request->items[listing ? 0 : request->record_count].key;
    store_record_t *record = &request->records[request->record_count++];
    *record = (store_record_t){.id = listing ? strdup(id) : key->id};
    if (!record->id)
        return false;
    if (!text)
        return true;
    json_error_t error;
    record->value = json_loadb(text, length, DECODING, &error);
    record->version = version;
    if (!record->value)
        log_error("the store's record %s/%s cannot be read: %s", key->shelf, record->id, error.text);
    return record->value != NULL;
}

void store_hear(store_t *store, const char *text, size_t length)
{
    if (!store->hear || json_array_size(store->hints) >= MAX_WAITING_HINTS)
        return;
    if (!store->hints)
        store->hints = json_array();
    json_array_append_new(store->hints, json_loadb(text, length, DECODING, NULL));
    deliver_soon(store);
}

static size_t key_bytes(store_key_t key)
{
    return strlen(key.shelf) + 1 + (key.id ? strlen(key.id) + 1 : 0);
}

/* The keys' text follows the items, in the same allocation. */
static store_request_t *new_request(store_t *store, store_verb_t verb, size_t count, size_t text_bytes, void *context)
{
    size_t bytes = sizeof(store_request_t) + count * sizeof(store_item_t) + text_bytes;
    store_request_t *request = must_allocate(bytes);
    *request = (store_request_t){.store = store, .verb = verb, .count = count, .context = context, .bytes = bytes};
    list_init(&request->link);
    return request;
}

static char *copy_key(store_key_t *target, store_key_t source, char *space)
{
    target->shelf = space;
    space = stpcpy(space, source.shelf) + 1;
    if (!source.id)
        return space;
    target->id = space;
    return stpcpy(space, source.id) + 1;
}

static void submit(store_request_t *request, const char *flaw)
{
    store_t *store = request->store;
    request->backend = store->backend;
    store->waiting_bytes += request->bytes;
    if (request->count > STORE_MAX_KEYS)
        flaw = "it has too many keys";
    if (flaw)
        log_error("the store refuses a request for the shelf %s: %s", request->items[0].key.shelf, flaw);
    if (flaw || !store->backend || store->waiting_bytes > MAX_WAITING_BYTES)
        store_finish(request, STORE_DOWN);
    else
        store->backend->submit(store->backend, request);
}

static void submit_read(store_t *store, store_verb_t verb, const store_key_t *keys, size_t count, size_t limit,
                        store_read_t *done, void *context)
{
    size_t text_bytes = 0;
    for (size_t i = 0; i < count; i++)
        text_bytes += key_bytes(keys[i]);
    store_request_t *request = new_request(store, verb, count, text_bytes, context);
    char *space = (char *)&request->items[count];
    for (size_t i = 0; i < count; i++)
        space = copy_key(&request->items[i].key, keys[i], space);
    request->read = done;
    request->limit = limit;
    request->records = must_allocate((limit + 1) * sizeof(store_record_t));
    request->bytes += limit * sizeof(store_record_t);
    submit(request, NULL);
}

void store_get(store_t *store, const store_key_t *keys, size_t count, store_read_t *done, void *context)
{
    submit_read(store, STORE_GET, keys, count, count, done, context);
}

void store_list(store_t *store, const char *shelf, const char *after, size_t limit, store_read_t *done, void *context)
{
    size_t page = limit < STORE_MAX_PAGE ? limit : STORE_MAX_PAGE;
    submit_read(store, STORE_LIST, &(store_key_t){shelf, after}, 1, page, done, context);
}

void store_count(store_t *store, const char *shelf, store_done_t *done, void *context)
{
    const store_key_t key = {shelf, NULL};
    store_request_t *request = new_request(store, STORE_COUNT, 1, key_bytes(key), context);
    copy_key(&request->items[0].key, key, (char *)&request->items[1]);
    request->done = done;
    submit(request, NULL);
}

/* jansson writes deeper values than it reads, and one such record would spoil every page that it is on. */
static bool is_deeper_than(json_t *value, int levels)
{
    bool deeper = levels == 0;
    for (size_t i = 0; !deeper && i < json_array_size(value); i++)
        deeper = is_deeper_than(json_array_get(value, i), levels - 1);
    for (void *member = json_object_iter(value); !deeper && member; member = json_object_iter_next(value, member))
        deeper = is_deeper_than(json_object_iter_value(member), levels - 1);
    return deeper;
}

/* Returns what is wrong with the write, if anything. */
static const char *copy_write(store_request_t *request, store_item_t *item, const store_write_t *write)
{
    item->expected = write->expected;
    item->lifetime_ms = write->lifetime_ms;
    item->only_check = write->only_check;
    if (write->only_check || !write->value)
        return NULL;
    if (strlen(write->key.id) > STORE_MAX_ID_BYTES)
        return "an id is too long";
    if (write->lifetime_ms > STORE_MAX_LIFETIME_MS)
        return "a lifetime is too long";
    if (write->lifetime_ms < 0)
        return NULL; /* over already, so it is a removal */
    if (is_deeper_than(write->value, STORE_MAX_DEPTH))
        return "a value is nested too deeply";
    item->text = json_dumps(write->value, ENCODING);
    if (!item->text)
        return "a value cannot be written as JSON";
    size_t length = strlen(item->text);
    request->bytes += length;
    return length > STORE_MAX_VALUE_BYTES ? "a value is too large" : NULL;
}

void store_commit(store_t *store, const store_write_t *writes, size_t count, store_done_t *done, void *context)
{
    size_t text_bytes = 0;
    for (size_t i = 0; i < count; i++)
        text_bytes += key_bytes(writes[i].key);
    store_request_t *request = new_request(store, STORE_COMMIT, count, text_bytes, context);
    char *space = (char *)&request->items[count];
    const char *flaw = NULL;
    for (size_t i = 0; i < count && !flaw; i++) {
        space = copy_key(&request->items[i].key, writes[i].key, space);
        flaw = copy_write(request, &request->items[i], &writes[i]);
    }
    request->done = done;
    submit(request, flaw);
}

void store_publish(store_t *store, json_t *message)
{
    char *text = store->backend ? json_dumps(message, ENCODING) : NULL;
    size_t length = text ? strlen(text) : 0;
    if (text && length <= STORE_MAX_VALUE_BYTES) {
        store_hear(store, text, length);
        if (store->backend->publish)
            store->backend->publish(store->backend, text);
    }
    free(text);
}

void store_listen(store_t *store, store_hear_t *hear, void *context)
{
    store->hear = hear;
    store->hear_context = context;
}

bool store_is_up(const store_t *store)
{
    return store->backend && store->backend->is_up(store->backend);
}

store_t *store_open(struct event_base *base, const char *state_dir, const char *redis_url, problem_t *problem)
{
    store_t *store = must_allocate(sizeof *store);
    list_init(&store->finished);
    store->delivery = evtimer_new(base, deliver, store);
    if (!store->delivery) {
        problem_set(problem, "out of memory");
        free(store);
        return NULL;
    }
    if (redis_url)
        store->backend = store_redis_open(base, store, redis_url, problem);
    else
        store->backend = store_sqlite_open(base, state_dir, problem);
    if (store->backend)
        return store;
    store_free(store);
    return NULL;
}

static void close_backend(store_t *store)
{
    store_backend_t *backend = store->backend;
    store->backend = NULL;
    store->hear = NULL;
    if (backend)
        backend->close(backend);
}

void store_shut_down(store_t *store)
{
    if (!store)
        return;
    close_backend(store);
    while (!list_is_empty(&store->finished))
        answer_finished(store);
}

void store_free(store_t *store)
{
    if (!store)
        return;
    close_backend(store);
    list_for_each_safe (node, &store->finished)
        free_request(container_of(node, store_request_t, link));
    json_decref(store->hints);
    event_free(store->delivery);
    free(store);
}
