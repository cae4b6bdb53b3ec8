#include "http/peer.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/duration.h"
#include "http/json.h"
#include "http/lookup.h"
#include "http/timer.h"
#include "http/tls.h"

enum {
    MAX_HEADER_BYTES = 64 * 1024,
    KEEP_IDLE_SECONDS = 30, /* past the time-out, so that ours always comes first */
};

typedef enum {
    STAGE_LOOKING_UP,
    STAGE_CONNECTING,
    STAGE_ASKING,
    STAGE_ASKING_AGAIN, /* on a connection that was kept */
} stage_t;

struct http_peer {
    struct event_base *base;
    const http_endpoint_t *endpoint;
    http_tls_t *tls;
    struct event *deadline, *settle;

    http_lookup_t *lookup;
    http_addresses_t addresses;
    size_t turn; /* picks the address; it outlasts a request, so that one that never answers is passed over */
    size_t untried;

    struct evhttp_connection *connection;
    bufferevent_event_cb evhttp_on_event;
    bool is_closed;

    json_t *body;
    stage_t stage;
    http_outcome_t outcome;
    http_posted_t *done;
    void *context;
};

static void hang_up(http_peer_t *peer)
{
    if (peer->lookup)
        http_lookup_cancel(peer->lookup);
    if (peer->connection)
        evhttp_connection_free(peer->connection);
    peer->lookup = NULL;
    peer->connection = NULL;
}

/* What comes next waits for the event loop, because a connection cannot be freed inside its own callbacks. */
static void settle_soon(http_peer_t *peer)
{
    event_active(peer->settle, EV_TIMEOUT, 0);
}

static void fail(http_peer_t *peer, const char *cause)
{
    problem_set(&peer->outcome.problem, "%s", cause);
    settle_soon(peer);
}

static void fail_to_connect(http_peer_t *peer, int error)
{
    problem_set(&peer->outcome.problem, "cannot connect: %s", error ? strerror(error) : "it hung up");
    settle_soon(peer);
}

static void on_error(enum evhttp_request_error error, void *context)
{
    http_peer_t *peer = context;
    if (peer->stage == STAGE_CONNECTING)
        fail_to_connect(peer, errno);
    else if (error == EVREQ_HTTP_DATA_TOO_LONG)
        fail(peer, "its answer is too large");
    else
        fail(peer, error == EVREQ_HTTP_EOF ? "it hung up without an answer" : "its answer is not HTTP");
}

static void on_answer(struct evhttp_request *request, void *context)
{
    http_peer_t *peer = context;
    if (!request) /* on_error has run */
        return;
    const char *retry_after = evhttp_find_header(evhttp_request_get_input_headers(request), "Retry-After");
    peer->outcome.status = evhttp_request_get_response_code(request);
    peer->outcome.retry_after_ms = http_retry_after_ms(retry_after, clock_unix_ms());
    if (peer->outcome.status)
        settle_soon(peer);
    else
        fail_to_connect(peer, ECONNREFUSED);
}

static int add_headers(const http_endpoint_t *endpoint, struct evkeyvalq *headers)
{
    if (evhttp_add_header(headers, "Host", endpoint->url.authority) < 0 ||
        evhttp_add_header(headers, "User-Agent", "paddock/" PADDOCK_RELEASE) < 0 ||
        evhttp_add_header(headers, "Content-Type", "application/json") < 0)
        return -1;
    char *bearer = NULL;
    if (endpoint->token && asprintf(&bearer, "Bearer %s", endpoint->token) < 0)
        return -1;
    const int result = bearer ? evhttp_add_header(headers, "Authorization", bearer) : 0;
    free(bearer);
    return result;
}

static void send_request(http_peer_t *peer)
{
    struct evhttp_request *request = evhttp_request_new(on_answer, peer);
    if (!request || add_headers(peer->endpoint, evhttp_request_get_output_headers(request)) < 0 ||
        json_append_line(evhttp_request_get_output_buffer(request), peer->body) < 0) {
        if (request)
            evhttp_request_free(request);
        fail(peer, "out of memory");
        return;
    }
    evhttp_request_set_error_cb(request, on_error);
    if (evhttp_make_request(peer->connection, request, EVHTTP_REQ_POST, peer->endpoint->url.target) < 0)
        fail(peer, "cannot start the request");
}

/* Stands in for evhttp's callback until the handshake is over, because evhttp forgets why one failed. */
static void on_connect(struct bufferevent *stream, short what, void *context)
{
    const int error = errno; /* OpenSSL leaves 0 at the end of the stream */
    http_peer_t *peer = context;
    if (what & BEV_EVENT_CONNECTED) {
        peer->stage = STAGE_ASKING;
        peer->evhttp_on_event(stream, what, peer->connection);
        return;
    }
    bufferevent_setcb(stream, NULL, NULL, NULL, NULL);
    if (peer->tls && http_tls_explain(stream, &peer->outcome.problem))
        settle_soon(peer);
    else
        fail_to_connect(peer, error);
}

static void on_close(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    ((http_peer_t *)context)->is_closed = true;
}

static struct evhttp_connection *new_connection(http_peer_t *peer)
{
    const http_url_t *url = &peer->endpoint->url;
    struct bufferevent *stream = peer->tls ? http_tls_connect(peer->base, peer->tls, url->host)
                                           : bufferevent_socket_new(peer->base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!stream)
        return NULL;
    const char *number = peer->addresses.numbers[peer->turn % peer->addresses.count];
    return evhttp_connection_base_bufferevent_new(peer->base, NULL, stream, number, url->port);
}

static void connect_to_next(http_peer_t *peer)
{
    peer->stage = STAGE_CONNECTING;
    peer->untried--;
    peer->is_closed = false;
    peer->connection = new_connection(peer);
    if (!peer->connection) {
        fail(peer, "out of memory");
        return;
    }
    evhttp_connection_set_max_body_size(peer->connection, HTTP_PEER_MAX_ANSWER_BYTES);
    evhttp_connection_set_max_headers_size(peer->connection, MAX_HEADER_BYTES);
    evhttp_connection_set_timeout(peer->connection, (int)(peer->endpoint->timeout_ms / 1000) + KEEP_IDLE_SECONDS);
    evhttp_connection_set_closecb(peer->connection, on_close, peer);
    send_request(peer);

    struct bufferevent *stream = evhttp_connection_get_bufferevent(peer->connection);
    if (bufferevent_getfd(stream) < 0) /* it has failed already */
        return;
    evutil_make_socket_closeonexec(bufferevent_getfd(stream));
    bufferevent_getcb(stream, NULL, NULL, &peer->evhttp_on_event, NULL);
    bufferevent_setcb(stream, NULL, NULL, on_connect, peer);
}

static void on_looked_up(void *context, const http_addresses_t *addresses)
{
    http_peer_t *peer = context;
    peer->lookup = NULL;
    peer->addresses = *addresses;
    peer->untried = addresses->count;
    if (addresses->count)
        connect_to_next(peer);
    else
        fail(peer, addresses->problem.text);
}

static void dial(http_peer_t *peer)
{
    hang_up(peer);
    peer->stage = STAGE_LOOKING_UP;
    if (peer->endpoint->url.is_secure && !peer->tls) {
        peer->tls = http_tls_for_client(peer->endpoint->authorities, &peer->outcome.problem);
        if (!peer->tls) {
            settle_soon(peer);
            return;
        }
    }
    peer->lookup = http_lookup_start(peer->base, peer->endpoint->url.host, on_looked_up, peer);
    if (!peer->lookup)
        fail(peer, "out of memory");
}

static void finish(http_peer_t *peer)
{
    const http_outcome_t outcome = peer->outcome;
    event_del(peer->deadline);
    event_del(peer->settle);
    json_decref(peer->body);
    peer->body = NULL;
    if (!outcome.status) {
        hang_up(peer);
        peer->turn++;
    }
    peer->done(peer->context, &outcome);
}

static void on_settle(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    http_peer_t *peer = context;
    if (!peer->outcome.status && peer->stage == STAGE_ASKING_AGAIN) {
        dial(peer);
    } else if (peer->stage == STAGE_CONNECTING && peer->untried) {
        hang_up(peer);
        peer->turn++;
        connect_to_next(peer);
    } else {
        finish(peer);
    }
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    http_peer_t *peer = context;
    const char *missing = peer->stage == STAGE_LOOKING_UP   ? "cannot look up the name"
                          : peer->stage == STAGE_CONNECTING ? "cannot connect"
                                                            : "no answer";
    problem_set(&peer->outcome.problem, "%s within %s", missing, duration_format(peer->endpoint->timeout_ms).text);
    finish(peer);
}

void http_peer_post(http_peer_t *peer, json_t *body, http_posted_t *done, void *context)
{
    const int64_t timeout_ms = peer->endpoint->timeout_ms;
    peer->body = body;
    peer->done = done;
    peer->context = context;
    peer->outcome = (http_outcome_t){0};
    timer_start(peer->deadline, timeout_ms);
    if (peer->connection && !peer->is_closed) {
        peer->stage = STAGE_ASKING_AGAIN;
        send_request(peer);
    } else {
        dial(peer);
    }
}

http_peer_t *http_peer_new(struct event_base *base, const http_endpoint_t *endpoint)
{
    http_peer_t *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->base = base;
    peer->endpoint = endpoint;
    peer->deadline = evtimer_new(base, on_deadline, peer);
    peer->settle = evtimer_new(base, on_settle, peer);
    if (peer->deadline && peer->settle)
        return peer;
    http_peer_free(peer);
    return NULL;
}

void http_peer_free(http_peer_t *peer)
{
    if (!peer)
        return;
    hang_up(peer);
    if (peer->deadline)
        event_free(peer->deadline);
    if (peer->settle)
        event_free(peer->settle);
    if (peer->tls)
        http_tls_free(peer->tls);
    json_decref(peer->body);
    free(peer);
}
