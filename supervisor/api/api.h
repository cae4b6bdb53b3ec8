/* The host API: routes over the core. What needs the machine goes through api_services_t. */
#pragma once

#include "api/measures.h"
#include "core/core.h"
#include "http/server.h"
#include "sdk/paddock.h"

struct capacity_survey;
typedef struct event_streams event_streams_t;

typedef struct {
    uint64_t history; /* changes when sequences start again */
    uint64_t last;    /* sequence */
} event_ring_t;

enum {
    API_TICKET_SIZE = 48
};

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

    /* For the capacity report. */
    void (*survey)(void *context, struct capacity_survey *survey);
    void (*fleet_row)(void *context, const fleet_t *fleet, paddock_board_fleet_t *row);
    uint32_t (*read_counters)(void *context, const server_t *server, paddock_counter_value_t *counters);
    int64_t (*typical_start_ms)(void *context, const revision_t *revision); /* 0 if unknown */

    /* For events, metrics and the list of servers. */
    event_ring_t (*event_ring)(void *context);
    bool (*event_after)(void *context, uint64_t sequence, paddock_board_event_t *event);
    fleet_measures_t *(*measures)(const fleet_t *fleet);
    const uint64_t *(*admission_refusals)(const fleet_t *fleet); /* [n] is PADDOCK_REFUSED_MALFORMED - n */
    int (*pid_of)(const server_t *server);
    bool (*upstream_row)(void *context, uint32_t number, paddock_board_upstream_t *row); /* false past the last */
    void (*sign_ticket)(void *context, const party_t *party, const member_record_t *member,
                        char ticket[API_TICKET_SIZE]);
    json_t *(*render_data)(void *context, const server_t *server);
} api_services_t;

typedef struct {
    core_t *core;
    const api_host_t *host;
    const api_services_t *services;
    void *context;
    event_streams_t *streams;
    fleet_measures_t without_fleet; /* refusals of requests that name no fleet of ours */

    list_t line; /* of callers that wait for a server; the owner initialises it */
    bool line_has_changed;
    uint64_t offers_seen;
    int64_t serve_line_at_ms;
} api_t;

/* Serves the callers that wait, and returns when to call again at the latest. Call it before each core_step. */
int64_t api_step(api_t *api, int64_t now_ms);

/* `api` must outlive the server. */
http_server_options_t api_server_options(api_t *api);
http_server_t *api_serve(api_t *api, struct event_base *base, int listening_fd, problem_t *problem);
