/* A kept-alive connection to the API. It is bare on purpose: a full HTTP client would add its own time to a figure. */
#pragma once

#include <stddef.h>

typedef struct {
    int fd;
    const char *token; /* or NULL */
    size_t request_size;
    char request[1024];
    char reply[8192];
    const char *body; /* inside `reply` */
} caller_t;

void caller_connect(caller_t *caller, const char *socket_path);
void caller_connect_to_port(caller_t *caller, long port); /* on loopback */

/* Each sets the request that caller_send sends. */
void caller_prepare(caller_t *caller, const char *method, const char *path, const char *body);
void caller_prepare_allocation(caller_t *caller);
void caller_prepare_release(caller_t *caller); /* of the allocation in the last reply */

void caller_send(caller_t *caller);

/* Reads one whole reply and returns its status. */
int caller_receive(caller_t *caller);

/* The same, but any other status is a failure. */
void caller_expect(caller_t *caller, int status);
