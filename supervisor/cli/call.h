/* Requests to the supervisor's API. */
#pragma once

#include "cli/command.h"
#include "http/client.h"

typedef struct {
    const char *path;
    http_method_t method;
    json_t *body;
    int64_t wait_ms;       /* how long the supervisor was asked to hold its answer back */
    const char *bad_field; /* one that could not be set */
} call_t;

call_t call_post(const char *path);

/* Takes over `value`. */
void call_set(call_t *call, const char *field, json_t *value);

/* Does nothing for NULL. Text that is not UTF-8 makes call_send fail. */
void call_set_text(call_t *call, const char *field, const char *text);

/* Sends the call and frees it. Returns an exit status, and has said why if that is not EXIT_DONE. Otherwise `*answer`,
 * if asked for, is the caller's to release. */
int call_send(const invocation_t *invocation, call_t *call, json_t **answer);

/* A field of an answer, or "". */
const char *call_text(const json_t *answer, const char *field);

/* Prints each string of a list in an answer, and returns how many there are. */
size_t call_print_lines(FILE *stream, const json_t *answer, const char *field);
