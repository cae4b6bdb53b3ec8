/* Keeps the shelf of unanswered questions short. Those that got seats in a running match leave it together, after the
 * replies. For one that stays until its holds are over, the match that it may have made is released. */
#include "gate/seating_job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/fields.h"
#include "http/timer.h"

enum {
    RECEIPT_DELAY_MS = 10,
    MAX_RECEIPTS = 100 * 1000, /* that wait for the store */
    MAX_SWEEP_PAUSE_MS = 5000,
    SWEEP_PAGE = 256,
};

typedef struct {
    gate_t *gate;
    json_t *question;
    uint64_t version;
} stray_t;

static void start_unless_pending(struct event *timer, int64_t ms)
{
    if (!evtimer_pending(timer, NULL))
        timer_start(timer, ms);
}

void seating_note_receipt(struct seating *seating, const char *key)
{
    if (json_object_size(seating->receipts) < MAX_RECEIPTS)
        json_object_set_new_nocheck(seating->receipts, key, json_true());
    if (!seating->receipts_in_flight)
        start_unless_pending(seating->receipt_timer, RECEIPT_DELAY_MS);
}

/* An object keeps its keys in the order in which they came. */
static void on_receipts_stored(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    struct seating *seating = context;
    for (size_t i = 0; result == STORE_DONE && i < seating->receipts_in_flight; i++)
        json_object_del(seating->receipts, json_object_iter_key(json_object_iter(seating->receipts)));
    seating->receipts_in_flight = 0;
    if (json_object_size(seating->receipts))
        start_unless_pending(seating->receipt_timer, result == STORE_DONE ? RECEIPT_DELAY_MS : SEATING_SOON_MS);
}

static void store_receipts(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct seating *seating = context;
    store_write_t writes[STORE_MAX_PAGE];
    size_t count = 0;
    for (void *receipt = json_object_iter(seating->receipts); receipt && count < COUNT_OF(writes);
         receipt = json_object_iter_next(seating->receipts, receipt))
        writes[count++] = (store_write_t){
            {SHELF_UNANSWERED, json_object_iter_key(receipt)}, STORE_ANY_VERSION, NULL, SEATING_RECORD_MS, false};
    seating->receipts_in_flight = count;
    if (count)
        store_commit(seating->gate->store, writes, count, on_receipts_stored, seating);
}

static void stray_end(stray_t *stray, bool is_cleared)
{
    const store_write_t write = {
        {SHELF_UNANSWERED, text_in(stray->question, "key")}, stray->version, NULL, SEATING_RECORD_MS, false};
    if (is_cleared)
        store_commit(stray->gate->store, &write, 1, NULL, NULL);
    json_decref(stray->question);
    free(stray);
}

static void on_released(void *stray, int status, json_t *body)
{
    (void)body;
    stray_end(stray, status != 0);
}

static void on_looked_up(void *context, int status, json_t *body)
{
    stray_t *stray = context;
    json_t *allocation = seating_read_look_up(stray->question, status, body);
    const bool made_the_match = text_in_is(allocation, "key", text_in(stray->question, "key"));
    if (!made_the_match)
        stray_end(stray, allocation != NULL);
    else if (!hosts_release_unused(stray->gate, text_in(stray->question, "host"), text_in(allocation, "id"),
                                   on_released, stray))
        stray_end(stray, false);
}

static void clear_up(gate_t *gate, const store_record_t *record)
{
    stray_t *stray = malloc(sizeof *stray);
    if (!stray)
        return;
    *stray = (stray_t){gate, json_incref(record->value), record->version};
    if (json_object_get(record->value, "match"))
        stray_end(stray, true); /* it made no match, and its holds have expired */
    else if (!seating_look_up(gate, record->value, on_looked_up, stray))
        stray_end(stray, false);
}

static void sweep_later(struct seating *seating)
{
    const int64_t pause_ms = hosts_patience_ms(seating->gate) / 2;
    start_unless_pending(seating->sweep_timer, pause_ms < MAX_SWEEP_PAUSE_MS ? pause_ms : MAX_SWEEP_PAUSE_MS);
}

static void on_page(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    struct seating *seating = context;
    const int64_t before_ms = clock_unix_ms() - hosts_patience_ms(seating->gate) - HOST_ANSWER_MS;
    if (result != STORE_DONE)
        count = 0;
    for (const store_record_t *record = records; count && record < records + count; record++)
        if (record->value && integer_in(record->value, "at") < before_ms)
            clear_up(seating->gate, record);
    text_copy(seating->sweep_after, sizeof seating->sweep_after, count ? records[count - 1].id : "");
    if (seating->sweep_after[0])
        start_unless_pending(seating->sweep_timer, SEATING_SOON_MS);
    else
        sweep_later(seating);
}

static void sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct seating *seating = context;
    store_list(seating->gate->store, SHELF_UNANSWERED, seating->sweep_after[0] ? seating->sweep_after : NULL,
               SWEEP_PAGE, on_page, seating);
}

int seating_start_sweeping(struct seating *seating)
{
    seating->receipts = json_object();
    seating->receipt_timer = evtimer_new(seating->gate->base, store_receipts, seating);
    seating->sweep_timer = evtimer_new(seating->gate->base, sweep, seating);
    if (!seating->receipts || !seating->receipt_timer || !seating->sweep_timer)
        return -1;
    sweep_later(seating);
    return 0;
}

void seating_stop_sweeping(struct seating *seating)
{
    if (seating->receipt_timer)
        event_free(seating->receipt_timer);
    if (seating->sweep_timer)
        event_free(seating->sweep_timer);
    json_decref(seating->receipts);
}
