/* paddock-gate: one thread, on libevent. It is made of parts that know each other only by their headers. All that must
 * outlast a gate, or be seen by another, is in the store. */
#pragma once

#include <event2/event.h>

#include "gate/config.h"
#include "http/server.h"

struct evbuffer;

/* The context of every route. */
typedef struct {
    struct event_base *base;
    const gate_config_t *config; /* replaced by a reload, so keep no pointer into it across a callback */
    char id[33];                 /* of this run */
    struct store *store;
    bool is_stopping;
    size_t calls; /* that have not been answered yet */

    /* Each belongs to its part. */
    struct front *front;
    struct accounts *accounts;
    struct catalog *catalog;
    struct hosts *hosts;
    struct seating *seating;
    struct backends *backends;
    struct streams *streams;
    struct matchmaker *matchmaker;
    struct errands *errands;
    struct census *census;
} gate_t;

/* Any function may be NULL. Parts start in the order of the table in parts.c. They stop in reverse, after the HTTP
 * server has closed and the store has answered all that was outstanding with STORE_DOWN. */
typedef struct {
    const http_route_t *routes; /* HTTP_SCOPE_FULL is for backends; a player's route is open, and calls with_player */
    size_t route_count;
    int (*start)(gate_t *gate, problem_t *problem);
    void (*reloaded)(gate_t *gate);
    void (*write_metrics)(gate_t *gate, struct evbuffer *text);
    void (*stop)(gate_t *gate);
} gate_part_t;
