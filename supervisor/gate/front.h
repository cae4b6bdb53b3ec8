/* What every request meets before its route: scope, CORS and rate limits. */
#pragma once

#include "gate/gate.h"

typedef enum {
    LIMIT_ADDRESS,
    LIMIT_PLAYER,
    LIMIT_SIGN_IN,
    LIMIT_KINDS,
} limit_kind_t;

/* For the HTTP server, with the gate as their context. A backend has HTTP_SCOPE_FULL, and a trusted host
 * HTTP_SCOPE_READ. */
http_scope_t front_authorize(const http_request_t *request, void *context);
void front_refuse(http_request_t *request, void *context); /* on a backend's route */
bool front_screen(http_request_t *request, void *context);

/* What follows "Bearer " in the Authorization header, or NULL. */
const char *front_bearer(const http_request_t *request);

/* Hashes that outsiders cannot predict: of the caller's address, and of any text. */
uint64_t front_address_hash(const gate_t *gate, const http_request_t *request);
uint64_t front_text_hash(const gate_t *gate, const char *text);

/* Counts a request by `caller`, one of those hashes. 0, or past the limit the microseconds to wait. */
int64_t front_count(gate_t *gate, limit_kind_t kind, uint64_t caller);

/* The same, but false, having replied 429, past the limit. */
bool front_allows(gate_t *gate, http_request_t *request, limit_kind_t kind, uint64_t caller);

/* How many connections the gate takes: `limits.connections`, or what its descriptors allow. */
size_t front_connection_limit(const gate_t *gate);

/* A family of Prometheus metrics with one sample. It is a counter if its name ends in `_total`. */
void front_write_metric(struct evbuffer *text, const char *name, const char *help, uint64_t value);

extern const gate_part_t front_part;
