/* One request for an allocation, from its body to its answer. Any dialect of the API can place one. */
#pragma once

#include "api/api.h"
#include "base/arena.h"

enum {
    ORDER_MAX_WAIT_MS = 10 * 60 * 1000,
    ORDER_MAX_HOLD_MS = 24 * 60 * 60 * 1000,
    ORDER_MAX_SELECTORS = 32,
    ORDER_MAX_RULES = 64,    /* of each kind in a selector, and values in a rule */
    ORDER_MAX_CHANGES = 512, /* each one walks the sheet, on the supervisor's one thread */
};

typedef struct order order_t;

/* `placement` is set for ALLOCATE_DONE and ALLOCATE_REPEATED, and `problem` for the rest. */
typedef void order_reply_t(api_t *api, const order_t *order, allocate_result_t result, const placement_t *placement,
                           const problem_t *problem);

struct order {
    http_request_t *request;
    order_reply_t *reply;
    allocation_request_t wanted; /* its text is borrowed from the request's body */
    int64_t wait_ms;
    int64_t read_us; /* when its request had been read, for the metrics */
    arena_t *arena;  /* made when first needed */
};

/* Zeroed memory that lasts as long as the order. NULL, with the problem set, when there is none. */
void *order_memory(order_t *order, size_t count, size_t size, problem_t *problem);

/* Fill `wanted` and `wait_ms` from the bodies of POST /v1/allocations and POST /v1/allocations/ID/seats. */
int order_read(order_t *order, json_t *body, problem_t *problem);
int order_read_party(order_t *order, json_t *body, problem_t *problem);

/* Tells a repeat of a request from another use of its key. */
uint64_t order_fingerprint(json_t *body);

/* Counts an outcome for the metrics. Each reply function calls it once. */
void order_measure(api_t *api, const order_t *order, allocate_result_t result, const placement_t *placement);

/* Answers now, or when capacity comes or the wait is over. Takes over the order's arena. */
void order_place(api_t *api, order_t *order);
