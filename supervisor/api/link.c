#include "api/link.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/text.h"
#include "http/json.h"
#include "http/link.h"
#include "http/lookup.h"
#include "http/relay.h"
#include "http/timer.h"
#include "http/tls.h"
#include "http/websocket.h"

enum {
    MAX_WAITING = 4096
};

typedef struct {
    transport_t transport;
    struct event_base *base;
    const http_endpoint_t *endpoint;
    link_options_t options;
    http_tls_t *tls;
    http_lookup_t *lookup;
    size_t turn; /* picks among the name's addresses */
    websocket_t *socket;
    list_t errands;
    size_t errand_count;

    struct event *deadline;
    json_t *report; /* until the socket is open */
    delivery_t failure;
    bool was_dismissed;    /* which the next report fails with, so that it shows and we back off */
    delivery_done_t *done; /* while a report is on its way */
    void *context;
} link_t;

/* A gate's request that has no answer yet. */
typedef struct {
    list_t in_link;
    link_t *link;
    json_int_t id;
    http_relay_t *relay;
} errand_t;

static void send_message(const link_t *link, json_t *message)
{
    if (message)
        websocket_send_json(link->socket, message); /* after a failure the socket closes */
    json_decref(message);
}

static void send_answer(const link_t *link, json_int_t id, int status, json_t *body)
{
    send_message(link, json_pack("{s:s, s:I, s:i, s:O*}", "type", "answer", "id", id, "status", status, "body", body));
}

static void errand_free(errand_t *errand)
{
    errand->link->errand_count--;
    list_remove(&errand->in_link);
    free(errand);
}

static void on_answer(void *context, int status, json_t *body)
{
    errand_t *errand = context;
    send_answer(errand->link, errand->id, status, body);
    errand_free(errand);
}

static const char *text_in(json_t *message, const char *name)
{
    const char *text = json_string_value(json_object_get(message, name));
    return text ? text : "";
}

static void serve(link_t *link, json_t *message)
{
    const json_int_t id = json_integer_value(json_object_get(message, "id"));
    errand_t *errand = link->errand_count < MAX_WAITING ? malloc(sizeof *errand) : NULL;
    if (!errand) {
        /* Not 503, which would tell the gate that the key has no allocation here. */
        json_t *refusal = json_error_object("internal", "too many of this gate's requests are waiting");
        send_answer(link, id, 500, refusal);
        json_decref(refusal);
        return;
    }
    *errand = (errand_t){.link = link, .id = id};
    list_append(&link->errands, &errand->in_link);
    link->errand_count++;
    const http_server_options_t routes = api_server_options(link->options.api);
    const http_relay_request_t request = {text_in(message, "method"), text_in(message, "path"),
                                          json_object_get(message, "body"), HTTP_SCOPE_FULL,
                                          json_object_get(message, "headers")};
    http_relay_t *relay = http_relay(&routes, &request, on_answer, errand);
    if (relay)
        errand->relay = relay;
}

static void hang_up(link_t *link)
{
    list_for_each_safe (node, &link->errands) {
        errand_t *errand = container_of(node, errand_t, in_link);
        http_relay_cancel(errand->relay);
        errand_free(errand);
    }
    if (link->lookup)
        http_lookup_cancel(link->lookup);
    if (link->socket)
        websocket_abort(link->socket);
    json_decref(link->report);
    link->lookup = NULL;
    link->socket = NULL;
    link->report = NULL;
}

static void deliver(link_t *link, const delivery_t *delivery)
{
    delivery_done_t *done = link->done;
    link->done = NULL;
    event_del(link->deadline);
    done(link->context, delivery);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    link_t *link = context;
    if (!link->failure.problem.text[0])
        problem_set(&link->failure.problem, "no answer within %s", duration_format(link->endpoint->timeout_ms).text);
    hang_up(link);
    link->turn++;
    deliver(link, &link->failure);
}

static void fail(link_t *link, const char *cause, const char *hint)
{
    problem_set(&link->failure.problem, "%s%s", cause, hint);
    event_active(link->deadline, EV_TIMEOUT, 0);
}

static void on_message(void *context, const char *text, size_t length)
{
    link_t *link = context;
    json_t *message = json_loadb(text, length, 0, NULL);
    const char *type = text_in(message, "type");
    if (strcmp(type, "request") == 0 && !link->options.is_leaving(link->options.context))
        serve(link, message);
    else if (strcmp(type, "ack") == 0 && link->done)
        deliver(link, &(delivery_t){.succeeded = true});
    json_decref(message);
}

static void on_opened(void *context)
{
    link_t *link = context;
    send_message(link, link->report);
    link->report = NULL;
}

static void on_closed(void *context, const websocket_ending_t *ending)
{
    link_t *link = context;
    link->socket = NULL;
    hang_up(link);
    link->failure.retry_after_ms = ending->retry_after_ms;
    if (link->done) {
        fail(link, ending->problem.text, ending->status == 401 ? "; check `token_file`" : "");
        return;
    }
    link->failure.problem = ending->problem;
    link->was_dismissed = ending->code == WEBSOCKET_POLICY;
    link->options.broken(link->options.context);
}

static struct bufferevent *open_stream(link_t *link, const char *number)
{
    const http_url_t *url = &link->endpoint->url;
    char text[INET6_ADDRSTRLEN + 16];
    snprintf(text, sizeof text, strchr(number, ':') ? "[%s]:%u" : "%s:%u", number, url->port);
    http_address_t address;
    const bool is_valid = http_address_parse(text, &address);
    const int fd = is_valid ? socket(address.socket.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0) {
        problem_from_errno(&link->failure.problem, "cannot connect");
        return NULL;
    }
    struct bufferevent *stream = link->tls ? http_tls_connect(link->base, link->tls, url->host)
                                           : bufferevent_socket_new(link->base, -1, BEV_OPT_CLOSE_ON_FREE);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (stream && (connect(fd, &address.socket.any, sizeof address.socket) == 0 || errno == EINPROGRESS) &&
        bufferevent_setfd(stream, fd) == 0)
        return stream;
    problem_from_errno(&link->failure.problem, "cannot connect");
    close(fd);
    if (stream)
        bufferevent_free(stream);
    return NULL;
}

static void on_looked_up(void *context, const http_addresses_t *addresses)
{
    link_t *link = context;
    link->lookup = NULL;
    if (!addresses->count) {
        fail(link, addresses->problem.text, "");
        return;
    }
    struct bufferevent *stream = open_stream(link, addresses->numbers[link->turn % addresses->count]);
    if (!stream) {
        event_active(link->deadline, EV_TIMEOUT, 0);
        return;
    }
    char bearer[16 * 1024];
    snprintf(bearer, sizeof bearer, "Bearer %s", link->endpoint->token ? link->endpoint->token : "");
    const char *const headers[] = {"User-Agent", ("paddock/" PADDOCK_RELEASE), "Authorization", bearer, NULL};
    const websocket_options_t options = {.opened = on_opened,
                                         .message = on_message,
                                         .closed = on_closed,
                                         .context = link,
                                         .max_message_bytes = LINK_MAX_MESSAGE_BYTES,
                                         .max_queued_bytes = LINK_MAX_QUEUED_BYTES,
                                         .silence_ms = LINK_SILENCE_MS,
                                         .explain = link->tls ? http_tls_explain : NULL};
    link->socket = websocket_connect(stream, &link->endpoint->url, headers, &options);
    if (!link->socket)
        fail(link, "out of memory", "");
}

static void dial(link_t *link)
{
    const http_endpoint_t *endpoint = link->endpoint;
    problem_t problem = {"out of memory"};
    if (endpoint->url.is_secure && !link->tls)
        link->tls = http_tls_for_client(endpoint->authorities, &problem);
    if (link->tls || !endpoint->url.is_secure)
        link->lookup = http_lookup_start(link->base, endpoint->url.host, on_looked_up, link);
    if (!link->lookup)
        fail(link, problem.text, "");
}

static void send_report(transport_t *transport, json_t *report, delivery_done_t *done, void *context)
{
    link_t *link = container_of(transport, link_t, transport);
    const int64_t timeout_ms = link->endpoint->timeout_ms;
    link->done = done;
    link->context = context;
    if (link->was_dismissed) {
        link->was_dismissed = false;
        json_decref(report);
        event_active(link->deadline, EV_TIMEOUT, 0);
        return;
    }
    link->failure = (delivery_t){0};
    link->report = json_pack("{s:s, s:i, s:o}", "type", "report", "protocol", LINK_PROTOCOL, "report", report);
    timer_start(link->deadline, timeout_ms);
    if (link->socket)
        on_opened(link);
    else
        dial(link);
}

static void close_link(transport_t *transport)
{
    link_t *link = container_of(transport, link_t, transport);
    hang_up(link);
    event_free(link->deadline);
    if (link->tls)
        http_tls_free(link->tls);
    free(link);
}

transport_t *transport_over_link(struct event_base *base, const http_endpoint_t *endpoint,
                                 const link_options_t *options)
{
    link_t *link = malloc(sizeof *link);
    struct event *deadline = link ? evtimer_new(base, on_deadline, link) : NULL;
    if (!deadline) {
        free(link);
        return NULL;
    }
    *link = (link_t){{send_report, close_link}, base, endpoint, *options, .deadline = deadline};
    list_init(&link->errands);
    return &link->transport;
}

static void list_matches(const server_t *server, json_t *matches)
{
    const fleet_spec_t *spec = server->revision->spec;
    for (uint32_t slot = 0; spec->seats && slot < spec->slots; slot++) {
        const allocation_t *match = server->slots[slot].allocation;
        if (!match || allocation_is_released(match))
            continue;
        const seating_t *seating = &match->seating;
        const bool takes_players = server->state == SERVER_ALLOCATED;
        const bool is_public = takes_players && (seating->open || (match->saved.starts_open && !seating->free));
        json_array_append_new(
            matches, JSON_OBJECT_OF({"id", json_string(match->saved.id)}, {"fleet", json_string(spec->name)},
                                    {"version", json_printable(spec->version)}, {"seats", json_integer(spec->seats)},
                                    {"players", json_integer(seating->held + seating->taken)},
                                    {"open_seats", json_integer(takes_players ? seating->open : 0)},
                                    {"public", json_boolean(is_public)}));
    }
}

json_t *link_add_matches(const api_t *api, json_t *report)
{
    json_t *matches = json_array();
    list_for_each (node, &api->core->fleets) {
        const fleet_t *fleet = container_of(node, fleet_t, in_host);
        for (uint32_t index = 0; index < fleet->place_count; index++)
            if (fleet->places[index].server)
                list_matches(fleet->places[index].server, matches);
    }
    return JSON_EXTEND(report, {"matches", matches});
}
