/* The three ways in: run, probe and after-exit. */
#include "daemon/parts.h"

#include "base/log.h"
#include "os/journal.h"
#include "os/service_job.h"

#include <errno.h>

typedef int entry_t(daemon_t *daemon, problem_t *problem);

static int enter(const daemon_options_t *options, entry_t *entry)
{
    problem_t problem;
    log_debug_enabled = options->verbose;
    daemon_t *daemon = daemon_new(options, &problem);
    const int result = daemon ? entry(daemon, &problem) : -1;
    if (result < 0)
        log_error("%s", problem.text);
    daemon_free(daemon);
    log_drain(LOG_DRAIN_MS);
    return result < 0;
}

static int read_ledger(daemon_t *daemon, problem_t *problem)
{
    problem_t cause;
    errno = 0;
    if (ledgers_open(daemon, &cause) == 0 && (!daemon->ledger || restore_core(daemon, &cause) == 0))
        return 0;
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) /* nothing is wrong with the ledger */
        return problem_from_errno(problem, "cannot take over the games, and has touched none");
    return problem_set(problem,
                       "cannot read the ledger: %.250s. No game was touched. Run the release that wrote it; or end the "
                       "games yourself and remove %.100s/" LEDGER_LINK,
                       cause.text, runtime_dir_path(daemon->dir));
}

/* A mistake in the file must not leave running games without a supervisor. */
static config_t *choose_config(daemon_t *daemon, problem_t *problem)
{
    config_t *config = reload_read(daemon);
    if (config)
        return config;
    reload_log_problems(daemon);
    daemon->reload_was_refused = true;
    if (daemon->config) {
        log_warning("carrying on under the last good configuration");
        return config_retain(daemon->config->config);
    }
    problem_set(problem, "the configuration was refused");
    return NULL;
}

static void announce_start(daemon_t *daemon)
{
    if (!daemon->cgroups)
        log_info("servers get no cgroup, so `memory` and `cpu` cannot be used: %s", daemon->no_cgroups.text);
    announce_host(daemon, "supervisor_started", false, "paddock %s runs in %s; adopted %u server%s", PADDOCK_RELEASE,
                  runtime_dir_path(daemon->dir), daemon->core->processes, daemon->core->processes == 1 ? "" : "s");
    service_report_status(daemon);
    notify_ready(daemon->notifier);
}

static void run_to_the_end(daemon_t *daemon)
{
    for (loop_run(daemon); daemon->ending == ENDING_UPGRADE; loop_run(daemon))
        upgrade_execute(daemon);
    if (daemon->ending == ENDING_STOPPED) {
        announce_host(daemon, "supervisor_stopped", false, "stopped");
        receivers_say_goodbye(daemon, "stopped");
        daemon_remove_traces(daemon);
        return;
    }
    daemon->host.stopping_by_signal = false;
    save_host(daemon);
    announce_host(daemon, "supervisor_left", false, "leaving %u server%s running", daemon->core->processes,
                  daemon->core->processes == 1 ? "" : "s");
    receivers_say_goodbye(daemon, "left");
}

static int run(daemon_t *daemon, problem_t *problem)
{
    journal_take_over_log(JOURNAL_SOCKET);
    if (daemon_lock_directory(daemon, problem) < 0 || daemon_survey_machine(daemon, problem) < 0 ||
        read_ledger(daemon, problem) < 0)
        return -1;
    config_t *config = choose_config(daemon, problem);
    if (!config)
        return -1;
    const bool has_inherited = daemon->config != NULL; /* if not games, then drains and held worlds */
    const int result = daemon_start(daemon, config, problem);
    config_release(config);
    if (result < 0) {
        if (!has_inherited && list_is_empty(&daemon->running) && list_is_empty(&daemon->dead))
            daemon_remove_traces(daemon);
        return -1;
    }
    announce_start(daemon);
    run_to_the_end(daemon);
    return 0;
}

/* The supervisor that asks has made a copy of its ledger, since the original keeps changing. */
static int probe(daemon_t *daemon, problem_t *problem)
{
    char directory[PATH_MAX];
    if (runtime_dir_choose(daemon->options.dir, directory, problem) < 0 ||
        ledgers_open_linked(directory, LEDGER_SPARE_LINK, &daemon->ledger, problem) < 0 ||
        restore_core(daemon, problem) < 0)
        return -1;
    printf("paddock %s " PROBE_APPROVAL " %u servers\n", PADDOCK_RELEASE, daemon->core->processes);
    return 0;
}

/* The service manager no longer waits for a drain, so the games go down their stop ladders at once. */
static int finish_stop(daemon_t *daemon, problem_t *problem)
{
    daemon->finishes_a_stop = true;
    if (daemon_survey_machine(daemon, problem) < 0 || daemon_start(daemon, daemon->config->config, problem) < 0)
        return -1;
    log_warning("the supervisor died while stopping; stopping its %u servers now", daemon->core->processes);
    daemon->stop_signals = 1;
    signals_ask_to_stop(daemon);
    run_to_the_end(daemon);
    return 0;
}

/* A supervisor that was hung never saw its stop signal, so systemd is asked too. In doubt, the games live. */
static bool was_told_to_stop(const daemon_t *daemon)
{
    if (!daemon->config)
        return false;
    if (daemon->host.stopping_by_signal)
        return true;
    problem_t cause;
    const int answer = service_job_is_stop(&cause);
    if (answer < 0)
        log_warning("%s; the games are left running", cause.text);
    return answer > 0;
}

static int after_exit(daemon_t *daemon, problem_t *problem)
{
    if (daemon_lock_directory(daemon, problem) < 0)
        return -1;
    int result = read_ledger(daemon, problem);
    const bool was_stopping = result == 0 && was_told_to_stop(daemon);
    if (was_stopping)
        result = finish_stop(daemon, problem);
    problem_t cause;
    if (cgroups_after_exit(NULL, was_stopping, &cause) < 0)
        log_error("%s", cause.text);
    return result;
}

int daemon_run(const daemon_options_t *options)
{
    return enter(options, run);
}

int daemon_probe(const daemon_options_t *options)
{
    return enter(options, probe);
}

int daemon_after_exit(const daemon_options_t *options)
{
    return enter(options, after_exit);
}
