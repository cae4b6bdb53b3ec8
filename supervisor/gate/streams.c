#include "gate/streams.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/table.h"
#include "base/text.h"
#include "gate/accounts.h"
#include "gate/front.h"
#include "gate/store.h"
#include "http/json.h"
#include "http/websocket.h"

enum {
    MAX_MESSAGE_BYTES = 1024,
    MAX_QUEUED_BYTES = 64 * 1024,
    CLOSE_EXPIRED = 4401,
    CLOSE_SUSPENDED = 4403,
    CLOSE_REPLACED = 4409,
    AUDIT_BATCH = 256,
};

struct streams {
    list_t all; /* those that were audited longest ago come first */
    table_t by_player, by_address;
    struct event *audit;
    uint64_t opened, hints;
    bool is_auditing;
};

typedef struct {
    gate_t *gate;
    websocket_t *socket;
    list_t link;
    table_node_t by_player, by_address;
    uint64_t number;
    int64_t expires_unix_ms;
    char player[PLAYER_ID_SIZE];
} stream_t;

static void forget(stream_t *stream)
{
    struct streams *streams = stream->gate->streams;
    list_remove(&stream->link);
    table_remove(&streams->by_player, &stream->by_player);
    table_remove(&streams->by_address, &stream->by_address);
    free(stream);
}

/* Says why as a hint too, since not every client shows a close code. */
static void end(stream_t *stream, int code, const char *type)
{
    json_t *hint = JSON_OBJECT_OF({"type", json_string(type)});
    if (hint)
        websocket_send_json(stream->socket, hint);
    json_decref(hint);
    websocket_close(stream->socket, code, type);
    forget(stream);
}

static void send_hint(stream_t *stream, const json_t *hint)
{
    stream->gate->streams->hints += hint && websocket_send_json(stream->socket, hint) == 0;
}

/* The player's first stream after `previous`, which may be NULL. */
static stream_t *next_of(const gate_t *gate, const char *player, const stream_t *previous)
{
    table_node_t *node = previous ? table_next(&previous->by_player)
                                  : table_first(&gate->streams->by_player, front_text_hash(gate, player));
    for (; node; node = table_next(node))
        if (text_equal(container_of(node, stream_t, by_player)->player, player))
            return container_of(node, stream_t, by_player);
    return NULL;
}

static void end_streams_of(gate_t *gate, const char *player, int code, const char *type)
{
    for (stream_t *stream = next_of(gate, player, NULL), *next; stream; stream = next) {
        next = next_of(gate, player, stream);
        end(stream, code, type);
    }
}

/* ---- hints */

static void on_published(void *context, json_t *message)
{
    gate_t *gate = context;
    const char *player = json_string_value(json_object_get(message, "player"));
    if (!player || !gate->streams)
        return;
    if (json_is_true(json_object_get(message, "dismiss")))
        end_streams_of(gate, player, CLOSE_SUSPENDED, "suspended");
    for (stream_t *stream = next_of(gate, player, NULL); stream; stream = next_of(gate, player, stream))
        send_hint(stream, json_object_get(message, "hint"));
}

static void publish(gate_t *gate, json_t *message)
{
    if (message)
        store_publish(gate->store, message);
    json_decref(message);
}

void streams_tell(gate_t *gate, const char *player, json_t *hint)
{
    publish(gate, JSON_OBJECT_OF({"player", json_string(player)}, {"hint", hint}));
}

void streams_dismiss(gate_t *gate, const char *player)
{
    publish(gate, JSON_OBJECT_OF({"player", json_string(player)}, {"dismiss", json_true()}));
}

void streams_tell_everyone(gate_t *gate, json_t *hint)
{
    list_for_each (node, &gate->streams->all)
        send_hint(container_of(node, stream_t, link), hint);
    json_decref(hint);
}

bool streams_drain(gate_t *gate)
{
    const bool had_any = !list_is_empty(&gate->streams->all);
    list_for_each_safe (node, &gate->streams->all)
        end(container_of(node, stream_t, link), WEBSOCKET_GOING_AWAY, "draining");
    return had_any;
}

/* ---- audits: tokens expire, and the news of a suspension may be lost */

static void on_audited(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    gate_t *gate = context;
    gate->streams->is_auditing = false;
    for (size_t i = 0; result == STORE_DONE && i < count; i++)
        if (account_is_suspended(records[i].value, clock_unix_ms()))
            end_streams_of(gate, records[i].id, CLOSE_SUSPENDED, "suspended");
}

static void on_audit(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    gate_t *gate = context;
    struct streams *streams = gate->streams;
    if (streams->is_auditing)
        return;
    store_key_t keys[AUDIT_BATCH];
    size_t count = 0;
    const list_t *first_kept = NULL;
    list_for_each_safe (node, &streams->all) {
        stream_t *stream = container_of(node, stream_t, link);
        if (node == first_kept || count == AUDIT_BATCH)
            break;
        if (clock_unix_ms() >= stream->expires_unix_ms) {
            end(stream, CLOSE_EXPIRED, "token_expired");
            continue;
        }
        first_kept = first_kept ? first_kept : node;
        keys[count++] = (store_key_t){ACCOUNT_SHELF, stream->player};
        list_remove(node);
        list_append(&streams->all, node);
    }
    streams->is_auditing = count > 0;
    if (count > 0)
        store_get(gate->store, keys, count, on_audited, gate);
}

/* ---- opening */

static void on_message(void *context, const char *text, size_t length)
{
    (void)text;
    (void)length;
    static const char pong[] = "{\"type\":\"pong\"}";
    stream_t *stream = context;
    if (front_count(stream->gate, LIMIT_PLAYER, stream->by_player.hash) == 0)
        websocket_send(stream->socket, pong, sizeof pong - 1);
    else
        end(stream, WEBSOCKET_POLICY, "rate_limited");
}

static void on_closed(void *context, const websocket_ending_t *ending)
{
    (void)ending;
    forget(context);
}

/* The oldest gives way, because it is often a connection that has died unnoticed. */
static void trim_streams_of(gate_t *gate, const char *player)
{
    stream_t *oldest = NULL;
    uint32_t count = 0;
    for (stream_t *stream = next_of(gate, player, NULL); stream; stream = next_of(gate, player, stream), count++)
        if (!oldest || stream->number < oldest->number)
            oldest = stream;
    if (oldest && count > gate->config->limits.streams_per_player)
        end(oldest, CLOSE_REPLACED, "replaced");
}

/* False, having replied, if there is none. A quarter of the connections is left for requests and hosts. */
static bool check_room(call_t *call, uint64_t address)
{
    const gate_t *gate = call->gate;
    const uint32_t address_limit = gate->config->limits.streams_per_address;
    const size_t limit = front_connection_limit(gate) * 3 / 4;
    uint32_t from_address = 0;
    for (table_node_t *node = table_first(&gate->streams->by_address, address); node && from_address < address_limit;
         node = table_next(node))
        from_address++;
    if (gate->is_stopping)
        call_fail(call, 503, "draining", "this gate is stopping; connect again");
    else if (gate->streams->by_player.count >= limit)
        call_fail(call, 503, "too_many_streams", "all %zu streams are in use; poll, and try again later", limit);
    else if (address_limit && from_address >= address_limit)
        call_fail(call, 429, "too_many_streams", "an address may have %u streams; close some", address_limit);
    else
        return true;
    return false;
}

static void enlist(stream_t *stream, const call_t *call, uint64_t address)
{
    struct streams *streams = call->gate->streams;
    stream->gate = call->gate;
    stream->number = ++streams->opened;
    stream->expires_unix_ms = call->token_expires_unix_ms;
    text_copy(stream->player, sizeof stream->player, call->player);
    list_append(&streams->all, &stream->link);
    table_add(&streams->by_player, &stream->by_player, front_text_hash(call->gate, call->player));
    table_add(&streams->by_address, &stream->by_address, address);
}

static void open_stream(call_t *call)
{
    const uint64_t address = call->request ? front_address_hash(call->gate, call->request) : 0;
    if (!check_room(call, address))
        return;
    stream_t *stream = call->request ? calloc(1, sizeof *stream) : NULL;
    if (!stream) {
        call_reply(call, 500, NULL);
        return;
    }
    const websocket_options_t options = {.message = on_message,
                                         .closed = on_closed,
                                         .context = stream,
                                         .max_message_bytes = MAX_MESSAGE_BYTES,
                                         .max_queued_bytes = MAX_QUEUED_BYTES,
                                         .silence_ms = (int)call->gate->config->limits.idle_ms};
    stream->socket = websocket_accept(call->request, &options);
    if (stream->socket) {
        enlist(stream, call, address);
        trim_streams_of(call->gate, call->player);
    } else {
        free(stream);
    }
    call_end(call);
}

static void get_stream(http_request_t *request, void *gate)
{
    with_player(gate, request, NULL, 0, open_stream);
}

static void write_metrics(gate_t *gate, struct evbuffer *text)
{
    front_write_metric(text, "paddock_gate_streams", "Players' streams that are open.", gate->streams->by_player.count);
    front_write_metric(text, "paddock_gate_hints_total", "Hints sent on streams.", gate->streams->hints);
}

static int start(gate_t *gate, problem_t *problem)
{
    struct streams *streams = calloc(1, sizeof *streams);
    struct event *audit = streams ? event_new(gate->base, -1, EV_PERSIST, on_audit, gate) : NULL;
    if (!audit) {
        free(streams);
        return problem_set(problem, "out of memory");
    }
    streams->audit = audit;
    list_init(&streams->all);
    gate->streams = streams;
    event_add(audit, &(struct timeval){.tv_sec = 1});
    store_listen(gate->store, on_published, gate);
    return 0;
}

static void stop(gate_t *gate)
{
    struct streams *streams = gate->streams;
    list_for_each_safe (node, &streams->all) {
        websocket_abort(container_of(node, stream_t, link)->socket);
        forget(container_of(node, stream_t, link));
    }
    event_free(streams->audit);
    table_free(&streams->by_player);
    table_free(&streams->by_address);
    free(streams);
    gate->streams = NULL;
}

static const http_route_t routes[] = {{"GET", "/v1/stream", get_stream, HTTP_SCOPE_OPEN}};

const gate_part_t streams_part = {routes, COUNT_OF(routes), start, .write_metrics = write_metrics, .stop = stop};
