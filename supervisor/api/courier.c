#include "api/courier.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/clock.h"
#include "http/timer.h"

struct courier {
    courier_options_t options;
    transport_t *transport;
    struct event *timer;
    bool has_news, is_sending, is_finishing;
    uint32_t failures;
    int64_t sent_ms, not_before_ms;
};

int64_t courier_backoff_ms(uint32_t failures, int64_t retry_after_ms, uint32_t random)
{
    int64_t ceiling_ms = COURIER_FIRST_BACKOFF_MS;
    while (failures-- > 1 && ceiling_ms < COURIER_MAX_BACKOFF_MS)
        ceiling_ms *= 2;
    if (ceiling_ms > COURIER_MAX_BACKOFF_MS)
        ceiling_ms = COURIER_MAX_BACKOFF_MS;
    const int64_t jitter_ms = random % (ceiling_ms / 2 + 1);
    /* Hosts that were all told the same time must not all come back at it. */
    return retry_after_ms > ceiling_ms - jitter_ms ? retry_after_ms + jitter_ms : ceiling_ms - jitter_ms;
}

static void schedule(courier_t *courier)
{
    const bool has_timer = courier->options.every_ms && !courier->is_finishing;
    if (courier->is_sending || (!courier->has_news && !has_timer))
        return;
    const int64_t due_ms = courier->has_news ? courier->not_before_ms : courier->sent_ms + courier->options.every_ms;
    const int64_t now_ms = clock_monotonic_ms();
    const int64_t delay_ms = due_ms > now_ms && !courier->is_finishing ? due_ms - now_ms : 0;
    timer_start(courier->timer, delay_ms);
}

static void on_delivery(void *context, const delivery_t *delivery)
{
    courier_t *courier = context;
    courier->failures = delivery->succeeded ? 0 : courier->failures + 1;
    courier_result_t result = {delivery->succeeded, courier->failures, 0, delivery->problem.text};
    if (!delivery->succeeded) {
        uint32_t random;
        evutil_secure_rng_get_bytes(&random, sizeof random);
        result.retry_in_ms = courier_backoff_ms(courier->failures, delivery->retry_after_ms, random);
        courier->not_before_ms = clock_monotonic_ms() + result.retry_in_ms;
        courier->has_news |= !courier->is_finishing;
    }
    if (courier->options.on_result(courier->options.context, &result) && delivery->succeeded) {
        courier->has_news = true;
        courier->not_before_ms = 0;
    }
    courier->is_sending = false;
    schedule(courier);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    courier_t *courier = context;
    courier->has_news = false;
    courier->sent_ms = clock_monotonic_ms();
    courier->not_before_ms = courier->sent_ms + COURIER_SPACING_MS;
    json_t *message = courier->options.compose(courier->options.context);
    courier->is_sending = message != NULL;
    if (message)
        courier->transport->send(courier->transport, message, on_delivery, courier);
    else
        schedule(courier);
}

void courier_note_news(courier_t *courier)
{
    if (courier->has_news || courier->is_finishing)
        return;
    courier->has_news = true;
    schedule(courier);
}

void courier_finish(courier_t *courier)
{
    courier->is_finishing = courier->has_news = true;
    schedule(courier);
}

bool courier_has_finished(const courier_t *courier)
{
    return courier->is_finishing && !courier->has_news && !courier->is_sending;
}

courier_t *courier_new(struct event_base *base, transport_t *transport, const courier_options_t *options)
{
    courier_t *courier = transport ? calloc(1, sizeof *courier) : NULL;
    struct event *timer = courier ? evtimer_new(base, on_due, courier) : NULL;
    if (!timer) {
        if (transport)
            transport->close(transport);
        free(courier);
        return NULL;
    }
    *courier = (courier_t){.options = *options, .transport = transport, .timer = timer};
    courier_note_news(courier);
    return courier;
}

void courier_free(courier_t *courier)
{
    if (!courier)
        return;
    courier->transport->close(courier->transport);
    event_free(courier->timer);
    free(courier);
}
