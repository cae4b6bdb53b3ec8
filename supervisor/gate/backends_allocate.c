/* A backend's request goes from host to host, the emptiest first, until one does not refuse it. Reports only set the
 * order, so "no capacity" means that every host has said so.
 *
 * With a key, its record in the store names the host that is being asked or has answered. Each request commits it
 * before it asks, so of two that have the same key, the one that falls behind cannot move on to another host. */
#include "gate/backends.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/fields.h"
#include "gate/hosts_registry.h"
#include "gate/store.h"
#include "http/json.h"

#define SHELF_KEYS "allocation-keys"

enum {
    KEY_LIFETIME_MS = 24 * 3600 * 1000,
    MAX_KEY_BYTES = 256,
    MAX_WAIT_MS = 600 * 1000,
    MAX_RESTARTS = 32,
    MAX_SELECTORS = 32,
    OPEN_MATCH_WEIGHT = 1 << 24, /* for backfill it outweighs any free slots */
};

typedef struct {
    const host_t *host;
    int64_t room, growth;
} candidate_t;

typedef struct {
    bool is_agones;
    const char *key; /* or NULL */
    char header_key[MAX_KEY_BYTES + 1];
    uint64_t version;
    uint32_t restarts;
    int64_t wait_ms;

    json_t *hosts; /* names, in the order of asking */
    size_t next;
    char host[HOST_NAME_SIZE], waits_at[HOST_NAME_SIZE];
    bool is_repeat, is_waiting;
    int status; /* of the answer to give if nothing better comes */
    json_t *answer;
} round_t;

static void try_next(call_t *call);
static void read_key(call_t *call);

static void round_clear(round_t *round)
{
    json_decref(round->hosts);
    json_decref(round->answer);
    round->hosts = round->answer = NULL;
}

static void finish(call_t *call, int status, json_t *answer)
{
    round_t round = *(round_t *)call->work;
    backends_pass_on(call, round.host, status, answer);
    round_clear(&round);
}

static void fail_store(call_t *call)
{
    round_clear(call->work);
    call_fail_store(call);
}

static void refuse(call_t *call, int status, const char *code, const char *message)
{
    enum {
        RESOURCE_EXHAUSTED = 8,
        UNAVAILABLE = 14
    };
    json_t *answer = ((round_t *)call->work)->is_agones
                         ? json_pack("{s:i, s:s, s:[]}", "code", status == 429 ? RESOURCE_EXHAUSTED : UNAVAILABLE,
                                     "message", message, "details")
                         : json_error_object(code, message);
    finish(call, status, answer);
    json_decref(answer);
}

static bool wants_fleet(const call_t *call, const char *fleet)
{
    const json_t *selectors = json_object_get(call->body, "selectors");
    bool is_wanted = ((round_t *)call->work)->is_agones || text_in_is(call->body, "fleet", fleet);
    for (size_t i = 0; i < json_array_size(selectors) && i < MAX_SELECTORS; i++)
        is_wanted |= strcmp(text_in(json_array_get(selectors, i), "fleet"), fleet) == 0;
    return is_wanted;
}

static bool wants_version(const call_t *call, const offer_t *offer)
{
    const char *version = text_in(call->body, "version");
    return !version[0] || strcmp(version, offer->version) == 0;
}

/* False if the host has none of the fleets. */
static bool size_up(const call_t *call, candidate_t *candidate)
{
    const json_t *backfill = json_object_get(call->body, "backfill");
    bool has_fleet = false;
    list_for_each (node, &candidate->host->stocks) {
        const offer_t *offer = &stock_at(node)->offer;
        if (!wants_fleet(call, stock_at(node)->fleet))
            continue;
        has_fleet = true;
        if (!wants_version(call, offer))
            continue;
        candidate->room += offer->free_slots - offer->slots_taken;
        candidate->room += backfill && !json_is_false(backfill) && offer->open_seats ? OPEN_MATCH_WEIGHT : 0;
        candidate->growth += offer->starting + offer->can_start;
    }
    return has_fleet;
}

static int compare_candidates(const void *first, const void *second)
{
    const candidate_t *a = first, *b = second;
    if (a->room != b->room)
        return a->room > b->room ? -1 : 1;
    return strcmp(a->host->name, b->host->name);
}

static bool list_hosts(call_t *call)
{
    round_t *round = call->work;
    candidate_t *candidates = calloc(call->gate->hosts->by_name.count + 1, sizeof *candidates);
    if (!candidates)
        return false;
    size_t count = 0;
    list_for_each (node, &call->gate->hosts->all) {
        candidates[count] = (candidate_t){.host = host_at(node)};
        count += size_up(call, &candidates[count]);
    }
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    round->hosts = json_array();
    const candidate_t *growing = candidates;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(round->hosts, json_string(candidates[i].host->name));
        if (candidates[i].growth > growing->growth)
            growing = &candidates[i];
    }
    text_copy(round->waits_at, sizeof round->waits_at, count && round->wait_ms ? growing->host->name : "");
    free(candidates);
    return round->hosts != NULL;
}

static void count_slot(const call_t *call, const char *name)
{
    const host_t *host = hosts_find(call->gate, name);
    for (list_t *node = host ? host->stocks.next : NULL; host && node != &host->stocks; node = node->next) {
        offer_t *offer = &stock_at(node)->offer;
        if (wants_fleet(call, stock_at(node)->fleet) && wants_version(call, offer) &&
            offer->slots_taken < offer->free_slots) {
            offer->slots_taken++;
            return;
        }
    }
}

static void start_over(call_t *call)
{
    round_t *round = call->work;
    round_clear(round);
    round->next = 0;
    round->status = 0;
    round->is_waiting = false;
    if (++round->restarts > MAX_RESTARTS)
        refuse(call, 503, "unavailable", "too many requests with this key are under way; ask again");
    else
        read_key(call);
}

static void release_answer(const call_t *call)
{
    const round_t *round = call->work;
    char path[HOST_PATH_SIZE];
    snprintf(path, sizeof path, "/v1/allocations/%s", text_in(round->answer, "id"));
    if (round->status == 201 && !json_is_true(json_object_get(round->answer, "backfilled")))
        hosts_ask(call->gate, round->host, &(host_request_t){.method = "DELETE", .path = path}, NULL, NULL);
}

/* A later request with the key may have been refused here before ours arrived, and have gone elsewhere. */
static void on_key_checked(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    call_t *call = context;
    round_t *round = call->work;
    if (result != STORE_DONE || !count) {
        fail_store(call);
    } else if (text_in_is(records[0].value, "host", round->host)) {
        finish(call, round->status, round->answer);
    } else {
        release_answer(call);
        start_over(call);
    }
}

static void take_allocation(call_t *call)
{
    round_t *round = call->work;
    if (!round->is_agones)
        backends_note_location(call->gate, text_in(round->answer, "id"), round->host);
    if (round->key && round->status == 201) {
        store_get(call->gate->store, &(store_key_t){SHELF_KEYS, round->key}, 1, on_key_checked, call);
        return;
    }
    if (!round->key && !call->request)
        release_answer(call); /* nobody can ever ask for it */
    finish(call, round->status, round->answer);
}

static bool leaves_hope(int status, const json_t *body)
{
    const char *code = text_in(json_object_get(body, "error"), "code");
    return status == 429 || status == 404 || status == 503 || strcmp(code, "no_seats") == 0;
}

static void on_answer(void *context, int status, json_t *body)
{
    call_t *call = context;
    round_t *round = call->work;
    const bool goes_on = leaves_hope(status, body);
    if (!goes_on || round->status != 429) {
        json_decref(round->answer);
        round->answer = json_incref(body);
        round->status = status;
    }
    if (goes_on)
        try_next(call);
    else if (status / 100 == 2)
        take_allocation(call);
    else
        finish(call, status, body);
}

static void ask(call_t *call)
{
    const round_t *round = call->work;
    if (round->is_waiting)
        json_object_set_new(call->body, "wait_ms", json_integer(round->wait_ms));
    else if (!round->is_agones)
        json_object_del(call->body, "wait_ms");
    const host_request_t request = {"POST", round->is_agones ? "/gameserverallocation" : "/v1/allocations", call->body,
                                    round->is_waiting ? round->wait_ms : 0, round->is_agones ? round->key : NULL};
    if (hosts_ask(call->gate, round->host, &request, on_answer, call))
        return;
    if (round->is_repeat)
        finish(call, 0, NULL);
    else
        try_next(call);
}

static void on_key_stored(void *context, store_result_t result, uint64_t version)
{
    call_t *call = context;
    ((round_t *)call->work)->version = version;
    if (result == STORE_DONE)
        ask(call);
    else if (result == STORE_CONFLICT)
        start_over(call);
    else
        fail_store(call);
}

static void store_key_and_ask(call_t *call)
{
    const round_t *round = call->work;
    if (!round->key) {
        ask(call);
        return;
    }
    json_t *record = json_pack("{s:s}", "host", round->host);
    const store_write_t write = {{SHELF_KEYS, round->key}, round->version, record, KEY_LIFETIME_MS, false};
    if (record)
        store_commit(call->gate->store, &write, 1, on_key_stored, call);
    else
        fail_store(call);
    json_decref(record);
}

static void give_up(call_t *call)
{
    round_t *round = call->work;
    const char *fleet = text_in(call->body, "fleet");
    if (round->status)
        finish(call, round->status, round->answer);
    else if (round->is_agones || gate_config_find_fleet(call->gate->config, fleet))
        refuse(call, 429, "no_capacity", "no host that could serve the request is linked to this gate");
    else
        refuse(call, 404, "unknown_fleet", "no host that is linked to this gate has such a fleet");
}

static void try_next(call_t *call)
{
    round_t *round = call->work;
    if (!round->hosts && !list_hosts(call)) {
        refuse(call, 503, "unavailable", "out of memory");
        return;
    }
    const char *host = json_string_value(json_array_get(round->hosts, round->next++));
    const bool starts_waiting = !host && round->waits_at[0] && !round->is_waiting;
    if (!call->request || (!host && !starts_waiting)) {
        give_up(call);
        return;
    }
    round->is_repeat = false;
    round->is_waiting = starts_waiting;
    text_copy(round->host, sizeof round->host, host ? host : round->waits_at);
    count_slot(call, round->host);
    store_key_and_ask(call);
}

static void on_key_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    call_t *call = context;
    round_t *round = call->work;
    if (result != STORE_DONE || !count) {
        fail_store(call);
        return;
    }
    round->version = records[0].version;
    text_copy(round->host, sizeof round->host, text_in(records[0].value, "host"));
    round->is_repeat = round->host[0] && !hosts_is_gone(call->gate, round->host);
    if (round->is_repeat)
        store_key_and_ask(call);
    else
        try_next(call);
}

static void read_key(call_t *call)
{
    const round_t *round = call->work;
    if (round->key)
        store_get(call->gate->store, &(store_key_t){SHELF_KEYS, round->key}, 1, on_key_read, call);
    else
        try_next(call);
}

void route_backend_allocate(http_request_t *request, void *gate)
{
    call_t *call = call_begin(gate, request, NULL, sizeof(round_t));
    if (!call)
        return;
    round_t *round = call->work;
    const char *fleet, *key = "";
    problem_t problem;
    if (json_read_text(call->body, "fleet", FIELD_REQUIRED, MAX_KEY_BYTES, &fleet, &problem) < 0 ||
        json_read_text(call->body, "key", FIELD_OPTIONAL, MAX_KEY_BYTES, &key, &problem) < 0 ||
        json_read_integer(call->body, "wait_ms", FIELD_OPTIONAL, 0, MAX_WAIT_MS, &round->wait_ms, &problem) < 0) {
        call_fail(call, 400, "invalid_request", "%s", problem.text);
        return;
    }
    round->key = key[0] ? key : NULL;
    read_key(call);
}

void route_backend_agones(http_request_t *request, void *gate)
{
    call_t *call = call_begin(gate, request, NULL, sizeof(round_t));
    if (!call)
        return;
    round_t *round = call->work;
    const char *key = http_header(request, "Idempotency-Key");
    round->is_agones = true;
    if (key && key[0]) {
        text_make_printable(round->header_key, sizeof round->header_key, key, strlen(key), "");
        round->key = round->header_key;
    }
    if (round->key && !text_equal(round->key, key))
        call_fail(call, 400, "invalid_request", "Idempotency-Key must be text of at most %d bytes", MAX_KEY_BYTES);
    else
        read_key(call);
}
