#include "http/refusal.h"

#include <stdlib.h>
#include <string.h>

#include "http/internal.h"
#include "http/json.h"

void refusal_write(struct evbuffer *output, const char *code, const char *message)
{
    json_t *body = json_error_object(code, message);
    evbuffer_add_printf(output, "Connection: close\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                        json_dumpb(body, NULL, 0, JSON_COMPACT) + 1);
    json_append_line(output, body);
    json_decref(body);
}

/* 0 unless a status line starts at `offset`. evhttp repeats the caller's version in it, whatever that was. */
static long status_at(struct evbuffer *output, size_t offset)
{
    char line[48] = "";
    struct evbuffer_ptr start;
    struct evbuffer_iovec piece;
    /* Peeking, because a socket's buffer refuses to be copied from once it has written anything. */
    if (evbuffer_ptr_set(output, &start, offset, EVBUFFER_PTR_SET) == 0 && evbuffer_peek(output, 1, &start, &piece, 1))
        memcpy(line, piece.iov_base, piece.iov_len < sizeof(line) ? piece.iov_len : sizeof(line) - 1);
    const char *space = strchr(line, ' ');
    return space && strncmp(line, "HTTP/", strlen("HTTP/")) == 0 ? strtol(space, NULL, 10) : 0;
}

/* Returns the error's code. */
static const char *explain(long status, const http_server_options_t *options, problem_t *problem)
{
    switch (status) {
    case HTTP_ENTITYTOOLARGE:
        problem_set(problem, "the body is larger than %zu bytes, or its chunks are malformed", options->max_body_bytes);
        return "too_large";
    case HTTP_EXPECTATIONFAILED:
        problem_set(problem, "the Expect header can only be 100-continue");
        return "invalid_request";
    case HTTP_NOTIMPLEMENTED:
        problem_set(problem, "no route takes this method");
        return "method_not_allowed";
    default:
        problem_set(problem, "this is not a valid HTTP/1 request, or its first line and headers are over %zu bytes",
                    options->max_header_bytes);
        return "invalid_request";
    }
}

/* libevent has no hook for this before 2.2. An error's status line that is not ours is one of evhttp's, which it writes
 * in one piece and follows by closing. The reply is finished here, and the buffer frozen against the rest of evhttp's.
 */
void refusal_reword(struct evbuffer *output, const struct evbuffer_cb_info *change, void *connection)
{
    const connection_t *caller = connection;
    if (change->n_added == 0 || caller->request.raw || caller->is_dismissed)
        return;
    const long status = status_at(output, change->orig_size);
    if (status < HTTP_BADREQUEST)
        return;
    problem_t problem;
    const char *code = explain(status, &caller->server->options, &problem);
    refusal_write(output, code, problem.text);
    evbuffer_freeze(output, 0);
}
