/* What seating, the browser and the backends' routes know of hosts. A host_t, and all in it, may go at any turn of the
 * event loop: across a callback keep its name. */
#pragma once

#include <string.h>

#include "base/table.h"
#include "gate/hosts.h"
#include "gate/placement.h"

enum {
    HOST_NAME_SIZE = 128, /* NAME, or CREDENTIAL:NAME for a community's */
    HOST_MATCH_ID_SIZE = 64,
    HOST_ANSWER_MS = 3000,
    HOST_PATH_SIZE = 1024,
};

typedef struct host host_t;
typedef struct host_link host_link_t;

typedef struct {
    char id[HOST_MATCH_ID_SIZE], fleet[GATE_NAME_SIZE], version[GATE_VERSION_SIZE];
    int32_t seats, players, open_seats;
} match_t;

typedef struct {
    offer_t offer;
    host_t *host;
    list_t in_host;
    char fleet[GATE_NAME_SIZE];
    bool is_reported;
    int32_t start_ms, hinted_slots;
    int64_t awaited_since_ms, hinted_ms;
} stock_t;

struct host {
    char name[HOST_NAME_SIZE], region[GATE_REGION_SIZE];
    bool is_community;
    host_link_t *link;       /* NULL while it is absent */
    int64_t absent_since_ms; /* monotonic */
    bool has_stopped;        /* and ended its games */
    list_t in_hosts;
    table_node_t by_name;

    /* All are empty while it is absent, and the first two for a community's. */
    json_t *report;
    list_t stocks;
    match_t *matches; /* the public ones, by id */
    size_t match_count;
};

struct hosts {
    gate_t *gate;
    list_t all; /* by name */
    list_t links, fleets;
    table_t by_name;
    uint64_t seed, next_request, reports, unanswered;
    int64_t started_ms;
};

#define host_at(node) container_of(node, host_t, in_hosts)
#define stock_at(node) container_of(node, stock_t, in_host)
#define stock_of(offered) container_of(offered, stock_t, offer)

/* A `status` of 0 is no answer: the request may or may not have been carried out. `body` is borrowed, or NULL. */
typedef void host_answer_t(void *context, int status, json_t *body);

typedef struct {
    const char *method, *path;
    json_t *body;                /* borrowed, or NULL */
    int64_t wait_ms;             /* that the host may take on purpose */
    const char *idempotency_key; /* for that header, or NULL */
} host_request_t;

/* False if nothing was sent. Otherwise `done`, which may be NULL, runs once from the event loop. */
bool hosts_ask(gate_t *gate, const char *name, const host_request_t *request, host_answer_t *done, void *context);

/* Releases a match unless anybody uses it. */
bool hosts_release_unused(gate_t *gate, const char *name, const char *match, host_answer_t *done, void *context);

host_t *hosts_find(const gate_t *gate, const char *name); /* present or not; NULL if unknown */
const match_t *hosts_find_match(const host_t *host, const char *id);
const list_t *hosts_offers(const gate_t *gate, const char *fleet); /* of trusted hosts; may be NULL */
stock_t *hosts_find_stock(const host_t *host, const char *fleet, const char *version);

/* How long a host must be absent, and a request to it old, before either is written off: as long as a hold lasts. */
int64_t hosts_patience_ms(const gate_t *gate);
bool hosts_is_gone(const gate_t *gate, const char *name);

/* Letters, digits, '.', '_' and '-', so that it is safe in a path and cannot pass for CREDENTIAL:NAME. */
bool hosts_is_plain_name(const char *text, size_t size);

static inline bool hosts_is_community_name(const char *name)
{
    return strchr(name, ':') != NULL;
}

/* ---- Between the part's own files */

host_t *hosts_enrol(struct hosts *hosts, const char *name); /* finds or adds; NULL if memory ran out */
void hosts_mark_absent(struct hosts *hosts, host_t *host);
void hosts_forget_old(struct hosts *hosts);
stock_t *hosts_add_stock(struct hosts *hosts, host_t *host, const char *fleet, const char *version);
void hosts_drop_unreported(struct hosts *hosts, host_t *host);

int hosts_read_report(struct hosts *hosts, host_t *host, json_t *report, problem_t *problem);

http_handler_t route_host_link;
void hosts_check_credentials(gate_t *gate);
