/* Decides when one receiver is sent its next message: on news, on a timer, and after a failure with back-off. There is
 * no queue: a message is composed as it leaves, so news that comes meanwhile is merged. */
#pragma once

#include "api/transport.h"

enum {
    COURIER_SPACING_MS = 100, /* at least, from one message to the next */
    COURIER_FIRST_BACKOFF_MS = 500,
    COURIER_MAX_BACKOFF_MS = 30000,
};

typedef struct {
    bool succeeded;
    uint32_t failures;   /* in a row */
    int64_t retry_in_ms; /* after a failure */
    const char *problem;
} courier_result_t;

typedef struct {
    int64_t every_ms; /* 0: only on news */
    /* A new reference, or NULL when there is nothing to say. */
    json_t *(*compose)(void *context);
    /* Returns whether a backlog is left, which is then sent without a pause. */
    bool (*on_result)(void *context, const courier_result_t *result);
    void *context;
} courier_options_t;

typedef struct courier courier_t;

/* Takes over `transport`, which may be NULL, and starts as if it had news. NULL if memory ran out. */
courier_t *courier_new(struct event_base *base, transport_t *transport, const courier_options_t *options);
void courier_free(courier_t *courier);

/* Cheap enough to call on every change. */
void courier_note_news(courier_t *courier);

/* Sends once more as soon as it can, whatever it was waiting for, and never tries again. */
void courier_finish(courier_t *courier);
bool courier_has_finished(const courier_t *courier);

/* Doubles with each failure, less up to half by `random`. Never shorter than `retry_after_ms`. */
int64_t courier_backoff_ms(uint32_t failures, int64_t retry_after_ms, uint32_t random);
