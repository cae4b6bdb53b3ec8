/* The host API: routes over the core. What needs the machine goes through api_services_t. */
#pragma once

#include "core/core.h"
#include "http/server.h"

/* The strings are the daemon's, which keeps them current. */
typedef struct {
    const char *name, *address, *region, *start_id;
    int pid;
    int64_t unix_offset_ms; /* from monotonic time to the wall clock */
} api_host_t;

typedef struct {
    /* Fills the array `lines` with what changed, or on failure with what is wrong. */
    int (*reload)(void *context, json_t *lines);
    int (*console)(void *context, server_t *server, const char *line, problem_t *problem);
    void (*record_command)(void *context, const char *outcome);
    /* Takes over the request, and answers it. `binary` may be NULL. */
    void (*upgrade)(void *context, http_request_t *request, const char *binary);
} api_services_t;

typedef struct {
    core_t *core;
    const api_host_t *host;
    const api_services_t *services;
    void *context;
} api_t;

/* `api` must outlive the server. */
http_server_t *api_serve(api_t *api, struct event_base *base, int listening_fd, problem_t *problem);
