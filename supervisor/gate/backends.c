/* Backends' routes for allocations that exist: each goes to the host that has the match, or to all. */
#include "gate/backends.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "gate/fields.h"
#include "gate/hosts_registry.h"
#include "http/json.h"

enum {
    LOCATIONS = 65536,
    MAX_KEY_BYTES = 256,
    MAX_PLAYER_BYTES = 127,
};

/* Saves asking every host. An entry is overwritten by any other match with its hash. */
struct backends {
    struct {
        uint64_t match, host;
    } locations[LOCATIONS];
};

typedef struct {
    const char *method;
    char path[HOST_PATH_SIZE], host[HOST_NAME_SIZE];
    bool is_list, is_located;
    uint32_t outstanding;
    json_t *allocations, *silent;
} search_t;

typedef struct {
    call_t *call;
    char host[HOST_NAME_SIZE];
} inquiry_t;

void backends_note_location(gate_t *gate, const char *match, const char *host)
{
    const uint64_t hash = hash_text(0, match);
    gate->backends->locations[hash % LOCATIONS].match = hash;
    gate->backends->locations[hash % LOCATIONS].host = hash_text(gate->hosts->seed, host);
}

static const host_t *recall_location(const gate_t *gate, const char *match)
{
    const uint64_t hash = hash_text(0, match);
    if (gate->backends->locations[hash % LOCATIONS].match != hash)
        return NULL;
    table_node_t *node = table_first(&gate->hosts->by_name, gate->backends->locations[hash % LOCATIONS].host);
    const host_t *host = node ? container_of(node, host_t, by_name) : NULL;
    return host && host->link && !host->is_community ? host : NULL;
}

void backends_pass_on(call_t *call, const char *host, int status, json_t *body)
{
    if (status < 300 && json_object_get(body, "id"))
        json_object_set_new(body, "host", json_string(host));
    if (status) {
        call_reply(call, status, json_incref(body));
        return;
    }
    if (call->request)
        http_add_header(call->request, "Retry-After", "1");
    call_fail(call, 503, "host_unavailable", "host %s does not answer; ask again, with the same key if there is one",
              host);
}

static void on_forwarded(void *context, int status, json_t *body)
{
    call_t *call = context;
    backends_pass_on(call, ((search_t *)call->work)->host, status, body);
}

static void forward(call_t *call)
{
    const search_t *search = call->work;
    const host_request_t request = {search->method, search->path, call->body, 0, NULL};
    if (!hosts_ask(call->gate, search->host, &request, on_forwarded, call))
        on_forwarded(call, 0, NULL);
}

static void conclude_search(call_t *call)
{
    search_t *search = call->work;
    if (--search->outstanding)
        return;
    json_t *allocations = search->allocations, *silent = search->silent;
    if (search->is_list)
        call_reply(call, 200, json_pack("{s:O, s:O}", "allocations", allocations, "silent_hosts", silent));
    else if (search->is_located)
        forward(call);
    else if (json_array_size(silent))
        backends_pass_on(call, json_string_value(json_array_get(silent, 0)), 0, NULL);
    else
        call_fail(call, 404, "unknown_allocation", "there is no allocation \"%.100s\"; it may have ended", call->id);
    json_decref(allocations);
    json_decref(silent);
}

static void on_inquiry(void *context, int status, json_t *body)
{
    inquiry_t *inquiry = context;
    call_t *call = inquiry->call;
    search_t *search = call->work;
    size_t i;
    json_t *allocation;
    json_array_foreach (json_object_get(body, "allocations"), i, allocation) {
        json_object_set_new(allocation, "host", json_string(inquiry->host));
        json_array_append(search->allocations, allocation);
    }
    if (status == 200 && !search->is_list) {
        search->is_located = true;
        text_copy(search->host, sizeof search->host, inquiry->host);
        backends_note_location(call->gate, call->id, inquiry->host);
    } else if (status != 200 && status != 404) {
        json_array_append_new(search->silent, json_string(inquiry->host));
    }
    free(inquiry);
    conclude_search(call);
}

static void ask_every_host(call_t *call, const char *path)
{
    search_t *search = call->work;
    search->allocations = json_array();
    search->silent = json_array();
    search->outstanding = 1;
    list_for_each (node, &call->gate->hosts->all) {
        const host_t *host = host_at(node);
        if (host->is_community || hosts_is_gone(call->gate, host->name))
            continue;
        inquiry_t *inquiry = malloc(sizeof *inquiry);
        if (inquiry) {
            inquiry->call = call;
            text_copy(inquiry->host, sizeof inquiry->host, host->name);
        }
        const host_request_t request = {.method = "GET", .path = path};
        if (inquiry && hosts_ask(call->gate, host->name, &request, on_inquiry, inquiry)) {
            search->outstanding++;
        } else {
            json_array_append_new(search->silent, json_string(host->name));
            free(inquiry);
        }
    }
    conclude_search(call);
}

/* Replies if it returns false. */
static bool encode_tail(http_request_t *request, const char *start, const char *text, size_t max_bytes,
                        char tail[HOST_PATH_SIZE - 128])
{
    tail[0] = '\0';
    if (!text)
        return true;
    char *encoded = strlen(text) <= max_bytes ? evhttp_encode_uri(text) : NULL;
    const bool is_encoded = encoded != NULL;
    if (is_encoded)
        snprintf(tail, HOST_PATH_SIZE - 128, "%s%s", start, encoded);
    else
        http_reply_error(request, 400, "invalid_request", "\"%.40s...\" is longer than %zu bytes", text, max_bytes);
    free(encoded);
    return is_encoded;
}

static void route_list(http_request_t *request, void *gate)
{
    char tail[HOST_PATH_SIZE - 128];
    if (!encode_tail(request, "?key=", http_query(request, "key"), MAX_KEY_BYTES, tail))
        return;
    call_t *call = call_begin(gate, request, NULL, sizeof(search_t));
    if (!call)
        return;
    search_t *search = call->work;
    search->is_list = true;
    snprintf(search->path, sizeof search->path, "/v1/allocations%s", tail);
    ask_every_host(call, search->path);
}

static void send_to_match(gate_t *gate, http_request_t *request, const char *method, const char *tail)
{
    call_t *call = call_begin(gate, request, NULL, sizeof(search_t));
    if (!call)
        return;
    if (!hosts_is_plain_name(call->id, HOST_MATCH_ID_SIZE)) {
        call_fail(call, 404, "unknown_allocation", "\"%.100s\" is not an allocation's id", call->id);
        return;
    }
    search_t *search = call->work;
    char path[128];
    snprintf(path, sizeof path, "/v1/allocations/%s", call->id);
    snprintf(search->path, sizeof search->path, "%s%s", path, tail);
    search->method = method;
    const host_t *host = recall_location(gate, call->id);
    if (host) {
        text_copy(search->host, sizeof search->host, host->name);
        forward(call);
    } else {
        ask_every_host(call, path);
    }
}

static void route_get(http_request_t *request, void *gate)
{
    send_to_match(gate, request, "GET", "");
}

static void route_release(http_request_t *request, void *gate)
{
    char tail[HOST_PATH_SIZE - 128];
    if (encode_tail(request, "?if=", http_query(request, "if"), MAX_KEY_BYTES, tail))
        send_to_match(gate, request, "DELETE", tail);
}

static void route_hold_seats(http_request_t *request, void *gate)
{
    send_to_match(gate, request, "POST", "/seats");
}

static void route_withdraw_hold(http_request_t *request, void *gate)
{
    char tail[HOST_PATH_SIZE - 128];
    if (encode_tail(request, "/seats/", http_parameter(request, "player"), MAX_PLAYER_BYTES, tail))
        send_to_match(gate, request, "DELETE", tail);
}

static int start(gate_t *gate, problem_t *problem)
{
    gate->backends = calloc(1, sizeof *gate->backends);
    return gate->backends ? 0 : problem_set(problem, "out of memory");
}

static void stop(gate_t *gate)
{
    free(gate->backends);
    gate->backends = NULL;
}

static const http_route_t routes[] = {
    {"POST", "/v1/allocations", route_backend_allocate, HTTP_SCOPE_FULL},
    {"GET", "/v1/allocations", route_list, HTTP_SCOPE_FULL},
    {"GET", "/v1/allocations/:id", route_get, HTTP_SCOPE_FULL},
    {"DELETE", "/v1/allocations/:id?if", route_release, HTTP_SCOPE_FULL},
    {"POST", "/v1/allocations/:id/seats", route_hold_seats, HTTP_SCOPE_FULL},
    {"DELETE", "/v1/allocations/:id/seats/:player", route_withdraw_hold, HTTP_SCOPE_FULL},
    {"GET", "/v1/capacity", route_backend_capacity, HTTP_SCOPE_FULL},
    {"POST", "/gameserverallocation", route_backend_agones, HTTP_SCOPE_FULL},
};

const gate_part_t backends_part = {.routes = routes, .route_count = COUNT_OF(routes), .start = start, .stop = stop};
