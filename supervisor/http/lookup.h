/* From a host to its addresses, without blocking. Each look-up reads resolv.conf and the hosts file afresh. */
#pragma once

#include <netinet/in.h>

#include "base/problem.h"

struct event_base;

enum {
    HTTP_MAX_ADDRESSES = 8
};

typedef struct {
    char numbers[HTTP_MAX_ADDRESSES][INET6_ADDRSTRLEN];
    size_t count; /* 0 with a problem */
    problem_t problem;
} http_addresses_t;

typedef struct http_lookup http_lookup_t;
typedef void http_lookup_done_t(void *context, const http_addresses_t *addresses);

/* `done` runs once, from the event loop, and ends the look-up. A numeric host needs no resolver. NULL if memory ran
 * out. */
http_lookup_t *http_lookup_start(struct event_base *base, const char *host, http_lookup_done_t *done, void *context);

/* `done` will not run. The loop's next turn frees the look-up. */
void http_lookup_cancel(http_lookup_t *lookup);
