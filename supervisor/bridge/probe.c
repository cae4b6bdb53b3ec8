#include "bridge/probe.h"

#include "base/clock.h"

#include <stdarg.h>

#include "http/timer.h"

const char *check_option(const check_t *check, const char *name, size_t index)
{
    char option[64];
    snprintf(option, sizeof option, "%s.%s", check->section, name);
    return settings_option(check->bridge->settings, option, index);
}

int64_t check_number(const check_t *check, const char *name, int64_t otherwise)
{
    const char *text = check_option(check, name, 0);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static void wait_for(check_t *check, int fd, short what, int64_t delay_ms, event_callback_fn callback)
{
    delay_ms = delay_ms > 0 ? delay_ms : 0;
    event_assign(check->event, check->bridge->base, fd, what, callback, check);
    timer_start(check->event, delay_ms);
}

static void begin_current(check_t *check)
{
    if (check->current == check->count) {
        check->done(check);
        return;
    }
    probe_t *probe = &check->probes[check->current];
    probe->deadline_ms = clock_monotonic_ms() + check_number(check, "timeout", probe->kind->timeout_ms);
    probe->kind->begin(probe);
}

static void on_round(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    check_t *check = context;
    if (paddock_flags(&check->bridge->pd) & PADDOCK_IS_STOPPING)
        return;
    check->started_ms = clock_monotonic_ms();
    check->failed = NULL;
    check->current = 0;
    begin_current(check);
}

void check_run_after(check_t *check, int64_t delay_ms)
{
    wait_for(check, -1, 0, delay_ms, on_round);
}

static void on_awaited(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    check_t *check = context;
    probe_t *probe = &check->probes[check->current];
    probe->kind->resume(probe, !(what & (EV_READ | EV_WRITE)));
}

void probe_await(probe_t *probe, short what)
{
    wait_for(probe->check, probe->fd, what, probe->deadline_ms - clock_monotonic_ms(), on_awaited);
}

static void end_try(probe_t *probe)
{
    if (probe->fd >= 0)
        close(probe->fd);
    probe->fd = -1;
}

void probe_pass(probe_t *probe)
{
    end_try(probe);
    probe->check->current++;
    begin_current(probe->check);
}

void probe_fail(probe_t *probe, const char *format, ...)
{
    check_t *check = probe->check;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(check->failure, sizeof check->failure, format, arguments);
    va_end(arguments);
    end_try(probe);
    check->failed = probe;
    check->done(check);
}

int check_init(check_t *check, bridge_t *bridge, const char *section, void (*done)(check_t *), problem_t *problem)
{
    static const probe_kind_t *const kinds[PROBE_KINDS] = {&probe_log, &probe_port, &probe_tcp,    &probe_udp,
                                                           &probe_a2s, &probe_sqp,  &probe_command};
    *check = (check_t){.bridge = bridge, .section = section, .done = done};
    for (size_t i = 0; i < PROBE_KINDS; i++) {
        const char *value = check_option(check, kinds[i]->name, 0);
        if (!value)
            continue;
        const int port = kinds[i]->names_a_port ? paddock_port(&bridge->pd, value) : 0;
        if (port < 0)
            return problem_set(problem, "%s.%s: there is no port `%.100s`", section, kinds[i]->name, value);
        probe_t *probe = &check->probes[check->count++];
        probe->kind = kinds[i];
        probe->check = check;
        probe->value = value;
        probe->port = (uint16_t)port;
        probe->fd = -1;
    }
    check->event = evtimer_new(bridge->base, on_round, check);
    return check->event ? 0 : problem_set(problem, "out of memory");
}
