/* An HTTP server with a route table, on one thread. The process must ignore SIGPIPE. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/problem.h"

struct event_base;

enum {
    HTTP_DEFAULT_BODY_BYTES = 256 * 1024,
    HTTP_DEFAULT_HEADER_BYTES = 32 * 1024,
    HTTP_DEFAULT_CONNECTIONS = 1024,
    HTTP_DEFAULT_IDLE_MS = 120 * 1000,
};

typedef struct http_server http_server_t;

/* A request, and all that is borrowed from it, lives until it has been answered and its handler has returned. */
typedef struct http_request http_request_t;

/* Replies once before it returns, or calls http_defer. */
typedef void http_handler_t(http_request_t *request, void *context);
typedef void http_notice_t(void *context);

typedef struct {
    const char *method;  /* "GET", which also serves HEAD; "POST"; ... */
    const char *pattern; /* "/v1/allocations/:id"; a parameter matches one segment that is not empty */
    http_handler_t *handler;
} http_route_t;

/* A limit of zero means its default. */
typedef struct {
    const http_route_t *routes; /* borrowed; the first match wins */
    size_t route_count;
    void *context;           /* given to every handler */
    size_t max_body_bytes;   /* 413 past it */
    size_t max_header_bytes; /* 400 past it */
    size_t max_connections;  /* 503 past it */
    int idle_ms;             /* a silent connection is closed, unless its reply is deferred */
} http_server_options_t;

/* Serves `listening_fd`, which is made non-blocking and stays the caller's to close, after http_server_free. */
http_server_t *http_server_new(struct event_base *base, int listening_fd, const http_server_options_t *options,
                               problem_t *problem);

/* Closes every connection, which runs the notices that are outstanding. Not for use inside a handler or notice. */
void http_server_free(http_server_t *server);

/* Percent-decoded, or NULL when absent. They hold no NUL byte, but need not be valid UTF-8. */
const char *http_parameter(const http_request_t *request, const char *name);
const char *http_query(const http_request_t *request, const char *name);

/* Valid until the reply. */
const char *http_header(const http_request_t *request, const char *name);

/* The body as a JSON object, borrowed from the request; an empty body is {}. `known_fields` ends with NULL, or is NULL
 * to allow any. Otherwise replies 400 (`invalid_json`, or `invalid_request` for an unknown field) and returns NULL. */
json_t *http_body_object(http_request_t *request, const char *const *known_fields);

/* Before the reply. A value with a line break is refused. */
int http_add_header(http_request_t *request, const char *name, const char *value);

/* Takes over `body`. NULL, as from a json_pack that failed, gives a 500. */
void http_reply_json(http_request_t *request, int status, json_t *body);
void http_reply_empty(http_request_t *request, int status);
void http_reply_text(http_request_t *request, int status, const char *content_type, const char *text, size_t length);

/* {"error": {"code", "message"}}. The message may quote anything: it is made printable. */
__attribute__((format(printf, 4, 5))) void http_reply_error(http_request_t *request, int status, const char *code,
                                                            const char *format, ...);

/* 400 `invalid_request`, for the refusal of a reader in http/json.h. */
void http_reply_invalid(http_request_t *request, const problem_t *problem);

/* The reply comes after the handler has returned. If the caller goes away first, `gone` runs instead, and the request
 * must not be used from then on. */
void http_defer(http_request_t *request, http_notice_t *gone, void *context);

/* Before the reply. `done` runs once, when the reply has been written to the socket or the caller has gone. */
void http_when_sent(http_request_t *request, http_notice_t *done, void *context);
