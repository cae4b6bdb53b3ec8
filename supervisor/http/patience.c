/* Keeps slow callers, and callers without a token, from holding connections that others need. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "base/clock.h"
#include "http/internal.h"
#include "http/refusal.h"
#include "http/timer.h"

enum {
    GRACE_MS = 1000 /* to show a token, to ask on a surplus connection, and to take a dismissal */
};

static void set_deadline(connection_t *connection, int ms)
{
    timer_start(&connection->deadline, ms);
}

static void on_flushed(struct bufferevent *stream, void *evcon)
{
    (void)stream;
    evhttp_connection_free(evcon);
}

static void on_broken(struct bufferevent *stream, short what, void *evcon)
{
    (void)what;
    on_flushed(stream, evcon);
}

/* evhttp has no request to answer yet, so the connection is taken from it. */
static void dismiss(connection_t *connection, const char *status, const char *code, const char *message)
{
    struct evbuffer *output = bufferevent_get_output(connection->stream);
    list_remove(&connection->stranger);
    if (connection->is_dismissed || !connection->is_asking || evbuffer_get_length(output)) {
        evhttp_connection_free(connection->evcon);
        return;
    }
    connection->is_dismissed = true;
    bufferevent_setcb(connection->stream, NULL, on_flushed, on_broken, connection->evcon);
    bufferevent_disable(connection->stream, EV_READ);
    evbuffer_add_printf(output, "HTTP/1.1 %s\r\n", status);
    refusal_write(output, code, message);
    bufferevent_enable(connection->stream, EV_WRITE);
    set_deadline(connection, GRACE_MS);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    dismiss(context, "408 Request Timeout", "request_timeout", "the request took too long to arrive");
}

void patience_begin(connection_t *connection)
{
    http_server_t *server = connection->server;
    connection->since_ms = clock_monotonic_ms();
    evtimer_assign(&connection->deadline, bufferevent_get_base(connection->stream), on_deadline, connection);
    list_init(&connection->stranger);
    if (server->options.authorize && !connection->surplus)
        list_append(&server->strangers, &connection->stranger);
    if (server->options.request_ms)
        set_deadline(connection, connection->surplus ? GRACE_MS : server->options.request_ms);
}

void patience_note_bytes(connection_t *connection)
{
    if (connection->is_asking || connection->request.raw)
        return;
    connection->is_asking = true;
    const int request_ms = connection->server->options.request_ms;
    if (request_ms && !evtimer_pending(&connection->deadline, NULL))
        set_deadline(connection, request_ms);
}

void patience_note_request(connection_t *connection)
{
    connection->is_asking = false;
    evtimer_del(&connection->deadline);
    if (connection->request.scope != HTTP_SCOPE_OPEN) {
        list_remove(&connection->stranger);
        connection->since_ms = clock_monotonic_ms();
    }
}

void patience_end(connection_t *connection)
{
    evtimer_del(&connection->deadline);
    list_remove(&connection->stranger);
}

static bool is_idle(const connection_t *connection)
{
    return !connection->request.raw && !connection->is_asking && !connection->is_dismissed && !connection->surplus &&
           !evbuffer_get_length(bufferevent_get_output(connection->stream));
}

static bool close_longest_idle(http_server_t *server)
{
    connection_t *oldest = NULL;
    for (size_t fd = 0; fd < server->by_fd_size; fd++) {
        connection_t *connection = server->by_fd[fd];
        if (connection && is_idle(connection) && (!oldest || connection->since_ms < oldest->since_ms))
            oldest = connection;
    }
    if (!oldest || clock_monotonic_ms() - oldest->since_ms < GRACE_MS)
        return false;
    evhttp_connection_free(oldest->evcon);
    return true;
}

bool patience_make_room(http_server_t *server)
{
    if (list_is_empty(&server->strangers))
        return server->options.idle_give_way && close_longest_idle(server);
    connection_t *oldest = container_of(server->strangers.next, connection_t, stranger);
    if (clock_monotonic_ms() - oldest->since_ms < GRACE_MS)
        return false;
    dismiss(oldest, "503 Service Unavailable", "too_many_connections",
            "all connections are in use, and this one has shown no token");
    return true;
}
