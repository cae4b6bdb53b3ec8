#include "gate/errands.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/table.h"
#include "base/text.h"
#include "gate/fields.h"
#include "gate/ids.h"
#include "gate/seating.h"
#include "http/json.h"
#include "http/timer.h"

#define ERRANDS "errands"

enum {
    SWEEP_MS = 1000,
    LEASE_MS = 2000,
    RETRY_MS = 250,
    PAGE = 200,
};

struct errands {
    struct event *sweep;
    list_t all;
    table_t by_attempt;
};

/* It always waits for one thing: seating, the store or its timer. */
typedef struct {
    gate_t *gate;
    list_t link;
    table_node_t node;
    struct event *timer;
    const errand_kind_t *kind;
    json_t *errand;
    json_t *outcome; /* the last one */
    bool is_wanted;
} carrier_t;

static const errand_kind_t *const kinds[] = {&match_errand, &launch_errand};

static json_t *request_of(const json_t *errand)
{
    return json_object_get(errand, "request");
}

static store_key_t key_of(const json_t *errand)
{
    return (store_key_t){ERRANDS, text_in(request_of(errand), "attempt")};
}

static void put_with_lease(batch_t *batch, json_t *errand, uint64_t expected)
{
    int64_t now = clock_unix_ms();
    json_object_set_new(errand, "carried_until", json_integer(now + LEASE_MS));
    batch_put(batch, key_of(errand), expected, json_incref(errand),
              integer_in(errand, "since") + ERRAND_LIFETIME_MS - now);
}

json_t *errands_add(batch_t *batch, const errand_kind_t *kind, json_t *request, json_t *subject)
{
    char attempt[ID_SIZE];
    id_new(attempt);
    json_t *errand =
        JSON_OBJECT_OF({"kind", json_string(kind->name)}, {"since", json_integer(clock_unix_ms())},
                       {"request", JSON_EXTEND(request, {"attempt", json_string(attempt)})}, {"subject", subject});
    put_with_lease(batch, errand, 0);
    return errand;
}

static void drop(carrier_t *carrier)
{
    list_remove(&carrier->link);
    table_remove(&carrier->gate->errands->by_attempt, &carrier->node);
    event_free(carrier->timer);
    json_decref(carrier->errand);
    json_decref(carrier->outcome);
    free(carrier);
}

static void on_settled(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    carrier_t *carrier = context;
    if (result != STORE_DONE) {
        timer_start(carrier->timer, result == STORE_CONFLICT ? 0 : RETRY_MS);
        return;
    }
    /* Not before the commit: until then another gate might still have handed these seats out. */
    if (!carrier->is_wanted)
        seating_abandon(carrier->gate, request_of(carrier->errand));
    else if (carrier->kind->placed)
        carrier->kind->placed(carrier->gate, carrier->errand, carrier->outcome);
    if (!carrier->is_wanted && carrier->kind->failed)
        carrier->kind->failed(carrier->gate, carrier->errand);
    drop(carrier);
}

static void settle(carrier_t *carrier, const store_record_t *records, json_t *outcome)
{
    batch_t batch = {0};
    batch_remove(&batch, key_of(carrier->errand), records[0].version);
    const store_record_t *subject = carrier->kind->shelf ? &records[1] : NULL;
    carrier->is_wanted = carrier->kind->settle(carrier->gate, carrier->errand, subject, outcome, &batch) &&
                         text_in_is(outcome, "status", "placed");
    batch_commit(&batch, carrier->gate, on_settled, carrier);
}

static bool is_final(const json_t *outcome)
{
    return text_in_is(outcome, "status", "placed") || text_in_is(outcome, "status", "refused");
}

static void on_outcome(void *context, json_t *outcome)
{
    carrier_t *carrier = context;
    json_decref(carrier->outcome);
    carrier->outcome = json_incref(outcome);
    int64_t wait_ms = integer_in(outcome, "retry_after_ms");
    timer_start(carrier->timer, is_final(outcome) ? 0 : wait_ms > 0 && wait_ms < LEASE_MS / 2 ? wait_ms : LEASE_MS / 2);
}

/* Seating is asked only just after the errand was seen to be open, as asking may displace its players' later holds. */
static void on_renewed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    carrier_t *carrier = context;
    if (result == STORE_DONE)
        seating_place(carrier->gate, request_of(carrier->errand), on_outcome, carrier);
    else
        drop(carrier);
}

static bool is_given_up(const carrier_t *carrier, const store_record_t *records)
{
    const errand_kind_t *kind = carrier->kind;
    return clock_unix_ms() - integer_in(carrier->errand, "since") > kind->patience_ms ||
           (kind->is_awaited && !kind->is_awaited(carrier->gate, carrier->errand, &records[1]));
}

static void on_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    carrier_t *carrier = context;
    if (result != STORE_DONE) {
        timer_start(carrier->timer, RETRY_MS);
    } else if (!records[0].value) {
        drop(carrier);
    } else if (is_final(carrier->outcome)) {
        settle(carrier, records, carrier->outcome);
    } else if (is_given_up(carrier, records)) {
        json_t *refusal = json_pack("{ssssss}", "status", "refused", "reason", "timed_out", "message",
                                    "No server became ready in time.");
        settle(carrier, records, refusal);
        json_decref(refusal);
    } else {
        batch_t batch = {0};
        put_with_lease(&batch, carrier->errand, records[0].version);
        batch_commit(&batch, carrier->gate, on_renewed, carrier);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    carrier_t *carrier = context;
    store_key_t keys[] = {key_of(carrier->errand), {carrier->kind->shelf, text_in(carrier->errand, "subject")}};
    store_get(carrier->gate->store, keys, carrier->kind->shelf ? 2 : 1, on_read, carrier);
}

static const errand_kind_t *kind_of(const json_t *errand)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_in_is(errand, "kind", kinds[i]->name))
            return kinds[i];
    return NULL;
}

/* Whatever is not taken up here is found again by a sweep. */
void errands_carry(gate_t *gate, json_t *errand)
{
    struct errands *errands = gate->errands;
    const errand_kind_t *kind = kind_of(errand);
    uint64_t hash = hash_text(0, key_of(errand).id);
    carrier_t *carrier = kind && !table_first(&errands->by_attempt, hash) ? calloc(1, sizeof *carrier) : NULL;
    struct event *timer = carrier ? evtimer_new(gate->base, on_timer, carrier) : NULL;
    if (!timer) {
        free(carrier);
        return;
    }
    *carrier = (carrier_t){.gate = gate, .timer = timer, .kind = kind, .errand = json_incref(errand)};
    list_append(&errands->all, &carrier->link);
    table_add(&errands->by_attempt, &carrier->node, hash);
    timer_start(timer, 0);
}

static void on_swept(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    gate_t *gate = context;
    if (result != STORE_DONE || count == 0) {
        timer_start(gate->errands->sweep, SWEEP_MS);
        return;
    }
    int64_t now = clock_unix_ms();
    for (size_t i = 0; i < count; i++)
        if (integer_in(records[i].value, "carried_until") <= now)
            errands_carry(gate, records[i].value);
    store_list(gate->store, ERRANDS, records[count - 1].id, PAGE, on_swept, gate);
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    gate_t *gate = context;
    store_list(gate->store, ERRANDS, NULL, PAGE, on_swept, gate);
}

static int start(gate_t *gate, problem_t *problem)
{
    struct errands *errands = calloc(1, sizeof *errands);
    if (!errands || !(errands->sweep = evtimer_new(gate->base, on_sweep, gate))) {
        free(errands);
        return problem_set(problem, "out of memory");
    }
    list_init(&errands->all);
    gate->errands = errands;
    timer_start(errands->sweep, SWEEP_MS);
    return 0;
}

static void stop(gate_t *gate)
{
    struct errands *errands = gate->errands;
    list_for_each_safe (node, &errands->all)
        drop(container_of(node, carrier_t, link));
    table_free(&errands->by_attempt);
    event_free(errands->sweep);
    free(errands);
    gate->errands = NULL;
}

const gate_part_t errands_part = {.start = start, .stop = stop};
