/* When each queue gets a pass. Gates take turns by a record that lasts for one pass and the rest after it. That only
 * saves work: a match is made safe by its own commit, so a turn that runs out, or whose gate dies, harms nothing. */
#include "gate/matchmaker.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"
#include "gate/hosts.h"
#include "gate/search_records.h"
#include "http/timer.h"

#define TURN_SHELF "queue-turns"

enum {
    IDLE_MS = 2000, /* between looks at an empty queue, for what another gate has left there */
    WAITING_MS = 250,
    SOON_MS = 50,
    TURN_MS = 2000,
};

struct matchmaker {
    list_t watches;
    uint64_t matches;
};

/* Of one queue. It stays when a reload removes the queue, as the store may still be answering it. */
typedef struct {
    gate_t *gate;
    list_t link;
    char name[GATE_NAME_SIZE];
    search_shelf_t shelf;
    struct event *timer;
    bool is_busy, was_woken;
    uint64_t turn;
    int64_t began_ms, rest_ms;
    json_t *waiting;
} watch_t;

static void rest(watch_t *watch, int64_t ms)
{
    json_decref(watch->waiting);
    watch->waiting = NULL;
    watch->is_busy = false;
    timer_start(watch->timer, watch->was_woken && ms > watch->rest_ms ? watch->rest_ms : ms);
}

static void put_turn(watch_t *watch, uint64_t expected, int64_t lifetime_ms, store_done_t *done)
{
    batch_t batch = {0};
    batch_put(&batch, (store_key_t){TURN_SHELF, watch->name}, expected, json_pack("{ss}", "gate", watch->gate->id),
              lifetime_ms);
    batch_commit(&batch, watch->gate, done, watch);
}

static void on_turn_ended(void *context, store_result_t result, uint64_t version)
{
    (void)result, (void)version;
    watch_t *watch = context;
    rest(watch, watch->rest_ms > WAITING_MS ? watch->rest_ms : WAITING_MS);
}

static void on_page(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    watch_t *watch = context;
    gate_t *gate = watch->gate;
    const queue_t *queue = gate_config_find_queue(gate->config, watch->name);
    if (result != STORE_DONE || !queue) {
        rest(watch, WAITING_MS);
        return;
    }
    for (size_t i = 0; i < count; i++)
        json_array_append_new(watch->waiting, json_pack("[OI]", records[i].value, (json_int_t)records[i].version));
    if (count > 0 && json_array_size(watch->waiting) < GATE_MAX_SEARCHES) {
        store_list(gate->store, watch->shelf.name, records[count - 1].id, STORE_MAX_PAGE, on_page, watch);
        return;
    }
    gate->matchmaker->matches += matchmaker_form(gate, queue, watch->waiting);
    /* However long the queue, its passes take at most half of one gate's time. */
    int64_t took_ms = clock_monotonic_ms() - watch->began_ms;
    watch->rest_ms = took_ms < SOON_MS ? SOON_MS : took_ms < TURN_MS ? took_ms : TURN_MS;
    put_turn(watch, watch->turn, watch->rest_ms - SOON_MS / 5, on_turn_ended);
}

static void on_turn(void *context, store_result_t result, uint64_t version)
{
    watch_t *watch = context;
    if (result != STORE_DONE) {
        rest(watch, result == STORE_CONFLICT ? 2 * SOON_MS : WAITING_MS);
        return;
    }
    watch->turn = version;
    watch->began_ms = clock_monotonic_ms();
    watch->waiting = json_array();
    store_list(watch->gate->store, watch->shelf.name, NULL, STORE_MAX_PAGE, on_page, watch);
}

static void on_glance(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)records;
    watch_t *watch = context;
    const queue_t *queue = gate_config_find_queue(watch->gate->config, watch->name);
    if (result != STORE_DONE || count == 0 || !queue)
        rest(watch, IDLE_MS);
    else if (!hosts_room(watch->gate, queue->fleet, NULL, NULL).hosts) /* leave the turn to a gate that has some */
        rest(watch, WAITING_MS);
    else
        put_turn(watch, 0, TURN_MS, on_turn);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    watch_t *watch = context;
    if (!gate_config_find_queue(watch->gate->config, watch->name))
        return;
    watch->is_busy = true;
    watch->was_woken = false;
    store_list(watch->gate->store, watch->shelf.name, NULL, 1, on_glance, watch);
}

static watch_t *watch_for(gate_t *gate, const char *queue)
{
    list_for_each (node, &gate->matchmaker->watches) {
        watch_t *watch = container_of(node, watch_t, link);
        if (text_equal(watch->name, queue))
            return watch;
    }
    watch_t *watch = calloc(1, sizeof *watch);
    struct event *timer = watch ? evtimer_new(gate->base, on_timer, watch) : NULL;
    if (!timer) {
        free(watch);
        return NULL;
    }
    *watch = (watch_t){.gate = gate, .shelf = search_shelf(queue), .timer = timer, .rest_ms = SOON_MS};
    text_copy(watch->name, sizeof watch->name, queue);
    list_append(&gate->matchmaker->watches, &watch->link);
    return watch;
}

void matchmaker_wake(gate_t *gate, const char *queue)
{
    watch_t *watch = watch_for(gate, queue);
    if (!watch || watch->was_woken)
        return;
    watch->was_woken = true;
    if (!watch->is_busy)
        timer_start(watch->timer, 0);
}

static void wake_all(gate_t *gate)
{
    for (uint32_t i = 0; i < gate->config->queue_count; i++) {
        watch_t *watch = watch_for(gate, gate->config->queues[i].name);
        if (watch && !watch->is_busy)
            timer_start(watch->timer, 0);
    }
}

static int start(gate_t *gate, problem_t *problem)
{
    gate->matchmaker = calloc(1, sizeof *gate->matchmaker);
    if (!gate->matchmaker)
        return problem_set(problem, "out of memory");
    list_init(&gate->matchmaker->watches);
    wake_all(gate);
    return 0;
}

static void write_metrics(gate_t *gate, struct evbuffer *text)
{
    evbuffer_add_printf(text,
                        "# HELP paddock_gate_match_attempts_total Matches and backfills that this gate proposed.\n"
                        "# TYPE paddock_gate_match_attempts_total counter\n"
                        "paddock_gate_match_attempts_total %" PRIu64 "\n",
                        gate->matchmaker->matches);
}

static void stop(gate_t *gate)
{
    list_for_each_safe (node, &gate->matchmaker->watches) {
        watch_t *watch = container_of(node, watch_t, link);
        event_free(watch->timer);
        json_decref(watch->waiting);
        free(watch);
    }
    free(gate->matchmaker);
    gate->matchmaker = NULL;
}

const gate_part_t matchmaker_part = {
    .start = start, .reloaded = wake_all, .write_metrics = write_metrics, .stop = stop};
