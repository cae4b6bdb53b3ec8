/* What the server's own files share. */
#pragma once

#include <event2/event_struct.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdbool.h>

#include "base/list.h"
#include "http/server.h"

enum {
    HTTP_MAX_PARAMETERS = 4
};

typedef struct {
    http_notice_t *function;
    void *context;
} notice_t;

typedef struct {
    const char *name; /* within the pattern, so not terminated */
    size_t name_length;
    char *value;
} parameter_t;

struct http_request {
    struct evhttp_request *raw; /* NULL once answered */
    bool in_handler, deferred;
    http_scope_t scope;
    notice_t gone, sent;
    parameter_t parameters[HTTP_MAX_PARAMETERS];
    size_t parameter_count;
    struct evkeyvalq query;
    json_t *body;
};

/* evhttp serves one request of a connection at a time, so a request needs no memory of its own. */
typedef struct {
    http_server_t *server;
    struct bufferevent *stream;
    list_t arrival;
    int fd;
    bool surplus; /* came past the limit, and is only told so */
    http_request_t request;
    /* Takes the reply in place of a stream, for http_relay. Without `body` it is in the output buffer. */
    void (*relay)(http_request_t *request, int status, json_t *body);

    struct evhttp_connection *evcon;
    struct event deadline, anchor;
    bool has_read;   /* since the anchor last fired */
    list_t stranger; /* until it shows a token */
    int64_t since_ms;
    bool is_asking; /* part of a request has come */
    bool is_dismissed;
} connection_t;

struct http_server {
    http_server_options_t options;
    struct timeval idle;
    struct evhttp *evhttp;
    struct evconnlistener *listener;
    struct event *adopt, *resume;
    list_t link, arrivals, strangers;
    connection_t **by_fd;
    size_t by_fd_size, connection_count;
    int64_t next_warning_ms;
};

static inline connection_t *connection_of(const http_request_t *request)
{
    return container_of(request, connection_t, request);
}

/* Closes the connection from the event loop, before it next polls. */
void connection_cut(connection_t *connection);

/* anchor.c */
void anchor_prepare(connection_t *connection);
void anchor_set(connection_t *connection);
void anchor_lift(connection_t *connection);

/* patience.c */
void patience_begin(connection_t *connection);
void patience_note_bytes(connection_t *connection);
void patience_note_request(connection_t *connection);
void patience_end(connection_t *connection);
bool patience_make_room(http_server_t *server); /* whether it has closed, or is closing, a connection */

/* Runs the matching handler, or replies that there is none. */
void route_request(const http_server_options_t *options, http_request_t *request);

/* Frees what was lent to the handler. */
void request_release(http_request_t *request);

/* Runs the outstanding notices, as the connection closes. */
void request_abandon(http_request_t *request);

/* Sends the status, the headers and the output buffer. */
void request_send(http_request_t *request, int status);
