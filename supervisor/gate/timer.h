#pragma once

#include <event2/event.h>
#include <stdint.h>

static inline void timer_set(struct event *timer, int64_t ms)
{
    const struct timeval delay = {ms / 1000, ms % 1000 * 1000};
    evtimer_add(timer, &delay);
}
