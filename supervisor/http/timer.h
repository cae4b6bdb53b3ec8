/* libevent's timeouts in milliseconds, the unit that the rest of the code uses. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

static inline struct timeval timeval_of(int64_t ms)
{
    return (struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
}

/* A timer that is running already starts afresh. */
static inline void timer_start(struct event *timer, int64_t delay_ms)
{
    const struct timeval delay = timeval_of(delay_ms);
    event_add(timer, &delay);
}
