#include "gate/census.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/store.h"

enum {
    RECENT_MS = 1000
};

/* Of one shelf, in a chain that starts at the gate. */
typedef struct census {
    struct census *next;
    int64_t due_ms;
    uint64_t counted, admitted;
    char shelf[];
} census_t;

typedef struct {
    census_t *census;
    call_t *call;
    call_step_t *next;
    bool is_last;
} counting_t;

/* NULL if memory is short. */
static census_t *census_of(gate_t *gate, const char *shelf)
{
    for (census_t *census = gate->census; census; census = census->next)
        if (text_equal(census->shelf, shelf))
            return census;
    const size_t size = strlen(shelf) + 1;
    census_t *census = calloc(1, sizeof *census + size);
    if (!census)
        return NULL;
    memcpy(census->shelf, shelf, size);
    census->next = gate->census;
    gate->census = census;
    return census;
}

static void on_counted(void *context, store_result_t result, uint64_t count)
{
    const counting_t counting = *(counting_t *)context;
    free(context);
    if (result == STORE_DONE)
        counting.census->counted = count;
    if (counting.is_last)
        counting.census->due_ms = result == STORE_DONE ? INT64_MAX : 0;
    counting.next(counting.call);
}

static void refresh(call_t *call, const char *shelf, call_step_t *next, bool is_last)
{
    census_t *census = census_of(call->gate, shelf);
    const int64_t now_ms = clock_monotonic_ms();
    counting_t *counting = census && now_ms >= census->due_ms ? malloc(sizeof *counting) : NULL;
    if (!counting) {
        next(call);
        return;
    }
    *counting = (counting_t){census, call, next, is_last};
    census->due_ms = now_ms + RECENT_MS;
    census->counted += census->admitted;
    census->admitted = 0;
    store_count(call->gate->store, shelf, on_counted, counting);
}

void census_refresh(call_t *call, const char *shelf, call_step_t *next)
{
    refresh(call, shelf, next, false);
}

void census_refresh_lasting(call_t *call, const char *shelf, uint32_t limit, call_step_t *next)
{
    /* Some that were let in may never have been written. */
    census_t *census = census_of(call->gate, shelf);
    if (census && census->admitted && census->counted + census->admitted >= limit)
        census->due_ms = 0;
    refresh(call, shelf, next, !call->gate->config->redis);
}

bool census_admit(call_t *call, const char *shelf, uint32_t limit)
{
    census_t *census = census_of(call->gate, shelf);
    if (census && census->counted + census->admitted < limit) {
        census->admitted++;
        return true;
    }
    if (call->request)
        http_add_header(call->request, "Retry-After", "1");
    return false;
}

static void stop(gate_t *gate)
{
    while (gate->census) {
        census_t *census = gate->census;
        gate->census = census->next;
        free(census);
    }
}

const gate_part_t census_part = {.stop = stop};
