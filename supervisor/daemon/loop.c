/* The event loop: each turn takes in what has happened, and then lets the core take a step. */
#include "daemon/parts.h"

#include "api/events.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "http/reserve.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    FINISH_STOP_MS = 45000, /* half of systemd's usual patience with ExecStopPost */
    CLOCK_STEP_MS = 1000,
};

#define EVENT_CALLBACK(name, body)                                                                                     \
    static void name(evutil_socket_t fd, short what, void *context)                                                    \
    {                                                                                                                  \
        (void)fd;                                                                                                      \
        (void)what;                                                                                                    \
        body(context);                                                                                                 \
    }

static void follow_wall_clock(daemon_t *daemon, int64_t now_ms)
{
    const int64_t offset_ms = clock_unix_ms() - now_ms;
    if (llabs(offset_ms - daemon->api_host.unix_offset_ms) > CLOCK_STEP_MS)
        daemon->api_host.unix_offset_ms = offset_ms;
}

static void tick(daemon_t *daemon)
{
    const int64_t now_ms = clock_monotonic_ms();
    follow_wall_clock(daemon, now_ms);
    cells_sample(daemon, now_ms);
    timer_start(daemon->tick_timer, cells_sample_interval_ms(daemon));
    survey_sample_cpu(daemon, now_ms);
    disks_look(daemon, now_ms);
    if (daemon->finishes_a_stop && daemon->stop_signals < 3 && now_ms - daemon->started_ms > FINISH_STOP_MS)
        signals_ask_to_stop(daemon);
    if (daemon->status_is_stale)
        service_report_status(daemon);
    configs_drop_unused(daemon);
    cgroups_tend(daemon->cgroups);
    notify_flush(daemon->notifier);
}

static void tend_logs(daemon_t *daemon)
{
    timer_start(daemon->logs_timer, log_limits_tend(daemon->log_limits, clock_monotonic_ms()));
}

static void feed_watchdog(daemon_t *daemon)
{
    notify_watchdog(daemon->notifier);
}

static void wake_core(daemon_t *daemon)
{
    daemon->core_timer_at_ms = NEVER;
}

static void resume_launches(daemon_t *daemon)
{
    spawner_tend(daemon->spawner);
    core_resume_launches(daemon->core);
}

EVENT_CALLBACK(on_tick, tick)
EVENT_CALLBACK(on_logs_timer, tend_logs)
EVENT_CALLBACK(on_watchdog_timer, feed_watchdog)
EVENT_CALLBACK(on_core_timer, wake_core)
EVENT_CALLBACK(on_spawner, resume_launches)

static struct event *listen_to(daemon_t *daemon, int fd, event_callback_fn callback)
{
    struct event *event = event_new(daemon->base, fd, EV_READ | EV_PERSIST, callback, daemon);
    if (event && event_add(event, NULL) < 0) {
        event_free(event);
        return NULL;
    }
    return event;
}

int loop_open(daemon_t *daemon, problem_t *problem)
{
    reserve_lend_to_libevent();
    daemon->base = event_base_new();
    if (!daemon->base)
        return problem_from_errno(problem, "cannot make an event loop");
    daemon->doorbell = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (daemon->doorbell < 0)
        log_warning("games' requests will wait for the next sample (%s); raise fs.inotify.max_user_instances",
                    strerror(errno));
    else
        daemon->doorbell_event = listen_to(daemon, daemon->doorbell, cells_on_doorbell);
    daemon->signal_event = listen_to(daemon, daemon->signals, signals_on_readable);
    daemon->spawner_event = listen_to(daemon, spawner_descriptor(daemon->spawner), on_spawner);
    daemon->core_timer = evtimer_new(daemon->base, on_core_timer, daemon);
    daemon->tend_timer = evtimer_new(daemon->base, tend_on_timer, daemon);
    daemon->logs_timer = evtimer_new(daemon->base, on_logs_timer, daemon);
    daemon->tick_timer = evtimer_new(daemon->base, on_tick, daemon);
    daemon->watchdog_timer = event_new(daemon->base, -1, EV_PERSIST, on_watchdog_timer, daemon);
    daemon->core_timer_at_ms = NEVER;
    if (!daemon->signal_event || !daemon->spawner_event || !daemon->core_timer || !daemon->tend_timer ||
        !daemon->logs_timer || !daemon->tick_timer || !daemon->watchdog_timer)
        return problem_set(problem, "out of memory");
    return 0;
}

static void record_command(void *context, const char *outcome)
{
    announce_host(context, "command", false, "%s", outcome);
}

int loop_prepare_api(daemon_t *daemon, problem_t *problem)
{
    static const api_services_t services = {
        .reload = reload_now,
        .console = processes_console,
        .record_command = record_command,
        .upgrade = upgrade_request,
        .sign_ticket = tickets_sign,
        .render_data = data_render,
        .event_ring = observe_event_ring,
        .event_after = observe_event_after,
        .measures = observe_measures,
        .admission_refusals = observe_admission_refusals,
        .pid_of = observe_pid,
        .upstream_row = observe_upstream,
        .survey = survey_host,
        .fleet_row = show_fleet_row,
        .read_counters = survey_read_counters,
        .typical_start_ms = survey_typical_start_ms,
    };
    daemon->api = (api_t){.core = daemon->core, .host = &daemon->api_host, .services = &services, .context = daemon};
    list_init(&daemon->api.line);
    daemon->api.streams = event_streams_new(&daemon->api, daemon->base);
    return daemon->api.streams ? 0 : problem_set(problem, "out of memory");
}

int loop_serve(daemon_t *daemon, problem_t *problem)
{
    if (loop_prepare_api(daemon, problem) < 0)
        return -1;
    daemon->listener = runtime_dir_listen(daemon->dir, problem);
    if (daemon->listener >= 0)
        daemon->http = api_serve(&daemon->api, daemon->base, daemon->listener, problem);
    return daemon->http ? 0 : -1;
}

static void turn(daemon_t *daemon)
{
    const int64_t now_ms = clock_monotonic_ms();
    const int64_t line_ms = api_step(&daemon->api, now_ms);
    const uint64_t offers = daemon->core->offers;
    const int64_t step_ms = core_step(daemon->core, now_ms);
    const int64_t next_ms = line_ms != NEVER && offers != daemon->core->offers ? now_ms : sooner(step_ms, line_ms);
    log_flush();
    receivers_note_news(daemon);
    if (daemon->core->stopping)
        service_report_stopping(daemon, now_ms);
    if (core_has_stopped(daemon->core) && list_is_empty(&daemon->dead)) {
        daemon->ending = ENDING_STOPPED;
        return;
    }
    /* A timer that fires early only costs a turn, so it is never moved back. */
    if (next_ms > now_ms && next_ms < daemon->core_timer_at_ms) {
        const int64_t delay_ms = next_ms - now_ms < TICK_MS * 1000L ? next_ms - now_ms : TICK_MS * 1000L;
        daemon->core_timer_at_ms = now_ms + delay_ms;
        timer_start(daemon->core_timer, delay_ms);
    }
    event_base_loop(daemon->base, next_ms > now_ms ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

void loop_run(daemon_t *daemon)
{
    daemon->sampled_ms = clock_monotonic_ms();
    timer_start(daemon->tick_timer, TICK_MS);
    timer_start(daemon->logs_timer, TICK_MS);
    if (notify_watchdog_interval_ms())
        timer_start(daemon->watchdog_timer, notify_watchdog_interval_ms());
    log_hold(true);
    while (daemon->ending == ENDING_NONE)
        turn(daemon);
    log_hold(false);
    /* So that the answers that have been given leave, and the last events. */
    if (daemon->api.streams)
        event_streams_flush(daemon->api.streams);
    event_base_loop(daemon->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

void loop_close(daemon_t *daemon)
{
    struct event *events[] = {daemon->signal_event, daemon->doorbell_event, daemon->spawner_event,
                              daemon->core_timer,   daemon->tick_timer,     daemon->tend_timer,
                              daemon->logs_timer,   daemon->watchdog_timer};
    const int descriptors[] = {daemon->listener, daemon->signals, daemon->doorbell};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    event_streams_free(daemon->api.streams);
    if (daemon->base)
        event_base_free(daemon->base);
}
