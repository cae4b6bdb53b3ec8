/* Builds the running supervisor, and takes it down. */
#include "daemon/parts.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "os/files.h"
#include "os/random.h"

#include <inttypes.h>
#include <unistd.h>

/* As it was named, so that an upgrade follows a link that has been changed. */
static void find_own_program(daemon_t *daemon)
{
    const char *name = daemon->options.argv[0];
    problem_t ignored;
    if (strchr(name, '/') && files_make_absolute(name, daemon->program, &ignored) == 0)
        return;
    const ssize_t length = readlink("/proc/self/exe", daemon->program, sizeof daemon->program - 1);
    daemon->program[length > 0 ? length : 0] = '\0';
}

static void find_bridge(daemon_t *daemon)
{
    char own[PATH_MAX];
    const ssize_t length = readlink("/proc/self/exe", own, sizeof own - 1);
    own[length > 0 ? length : 0] = '\0';
    const char *slash = strrchr(own, '/');
    snprintf(daemon->bridge, sizeof daemon->bridge, "%.*s/paddock-bridge", slash ? (int)(slash - own) : 0, own);
}

daemon_t *daemon_new(const daemon_options_t *options, problem_t *problem)
{
    if (files_open_standard_descriptors(problem) < 0 || random_check(problem) < 0)
        return NULL;
    daemon_t *daemon = calloc(1, sizeof *daemon);
    if (daemon)
        daemon->core = core_new(&daemon_effects, daemon, (uint64_t)clock_unix_ms() * 1000 + random_u64() % 1000);
    if (!daemon || !daemon->core) {
        free(daemon);
        problem_set(problem, "out of memory");
        return NULL;
    }
    daemon->options = *options;
    daemon->listener = daemon->signals = daemon->doorbell = -1;
    daemon->started_ms = clock_monotonic_ms();
    list_init(&daemon->api.line);
    list_init(&daemon->configs);
    list_init(&daemon->running);
    list_init(&daemon->dead);
    list_init(&daemon->tending);
    find_own_program(daemon);
    find_bridge(daemon);
    snprintf(daemon->start_id, sizeof daemon->start_id, "%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
    daemon->api_host = (api_host_t){
        .start_id = daemon->start_id, .pid = getpid(), .unix_offset_ms = clock_unix_ms() - daemon->started_ms};
    return daemon;
}

int daemon_lock_directory(daemon_t *daemon, problem_t *problem)
{
    char path[PATH_MAX];
    daemon->signals = signals_take_over(problem);
    if (daemon->signals < 0 || runtime_dir_choose(daemon->options.dir, path, problem) < 0)
        return -1;
    daemon->dir = runtime_dir_open(path, problem);
    snprintf(daemon->prefix, sizeof daemon->prefix, "paddock-%012" PRIx64, hash_text(0, path) >> 16);
    snprintf(daemon->mark, sizeof daemon->mark, SWEEP_MARK "%s", daemon->prefix);
    return daemon->dir ? 0 : -1;
}

int daemon_survey_machine(daemon_t *daemon, problem_t *problem)
{
    daemon->open_files = process_raise_open_files(&daemon->open_files_before);
    daemon->spawner = spawner_new(&(spawner_options_t){.open_files = daemon->open_files_before}, problem);
    daemon->cores = daemon->spawner ? cores_new(CORES_SYSFS, NULL, problem) : NULL;
    if (!daemon->cores)
        return -1;
    daemon->notifier = notifier_new();
    if (!daemon->notifier)
        return problem_set(problem, "out of memory");
    if (!daemon->finishes_a_stop)
        daemon->cgroups = cgroups_open(NULL, &daemon->no_cgroups);
    return loop_open(daemon, problem);
}

static int prepare_folders(daemon_t *daemon, const config_t *config, problem_t *problem)
{
    char consoles[PATH_MAX];
    if (!daemon->core->processes && path_of_log_dir(daemon, config, daemon->host.log_dir, problem) < 0)
        return -1;
    daemon->log_limits = log_limits_new(daemon->host.log_dir, &(log_caps_t){0}, processes_has_server, daemon);
    if (!daemon->log_limits)
        return problem_set(problem, "out of memory");
    if (path_in_runtime_dir(daemon, CONSOLE_FOLDER, consoles, problem) < 0)
        return -1;
    return files_make_folders(consoles, 0700, NULL, problem);
}

static int prepare_ledger(daemon_t *daemon, config_t *config, problem_t *problem)
{
    if ((!daemon->ledger && ledgers_create(daemon, problem) < 0) || tickets_prepare_key(daemon, problem) < 0)
        return -1;
    if (!daemon->config) {
        kept_config_t *kept = configs_store(daemon, config, problem);
        if (!kept)
            return -1;
        configs_refer(&daemon->config, kept);
    }
    daemon->host.format = STORED_FORMAT;
    daemon->host.stopping_by_signal = daemon->finishes_a_stop;
    return save_host_record(daemon, problem);
}

/* The ledger may have no room for the file, but the last good configuration is in it already. */
static int apply_first_config(daemon_t *daemon, config_t *config, problem_t *problem)
{
    if (reload_apply(daemon, config, NULL, problem) == 0)
        return 0;
    if (config == daemon->config->config || list_is_empty(&daemon->running))
        return -1;
    log_error("the configuration cannot be applied: %s", problem->text);
    log_warning("carrying on under the last good configuration");
    daemon->reload_was_refused = true;
    return reload_apply(daemon, daemon->config->config, NULL, problem);
}

int daemon_start(daemon_t *daemon, config_t *config, problem_t *problem)
{
    const board_capacity_t capacity = rows_needed(config);
    if (prepare_folders(daemon, config, problem) < 0 || prepare_ledger(daemon, config, problem) < 0 ||
        adopt_processes(daemon, problem) < 0)
        return -1;
    daemon->board = board_create(runtime_dir_path(daemon->dir), daemon->prefix, &capacity, problem);
    if (!daemon->board || (!daemon->finishes_a_stop && loop_serve(daemon, problem) < 0))
        return -1;
    adopt_carry_on(daemon);
    daemon->sweeper = sweeper_new(processes_is_known, daemon, problem);
    if (daemon->sweeper)
        sweeper_set_mark(daemon->sweeper, daemon->mark);
    if (!daemon->sweeper || apply_first_config(daemon, config, problem) < 0)
        return -1;
    return board_publish(daemon->board, problem);
}

/* With nothing left to adopt, nothing is left behind but the logs. */
void daemon_remove_traces(daemon_t *daemon)
{
    char consoles[PATH_MAX];
    problem_t ignored;
    if (daemon->board)
        board_destroy(daemon->board);
    daemon->board = NULL;
    if (daemon->ledger)
        ledgers_destroy(daemon);
    if (path_in_runtime_dir(daemon, CONSOLE_FOLDER, consoles, &ignored) == 0)
        rmdir(consoles);
}

static void free_processes(daemon_t *daemon)
{
    list_for_each_safe (node, &daemon->running)
        process_free(container_of(node, process_t, in_daemon));
    list_for_each_safe (node, &daemon->dead)
        process_free(container_of(node, process_t, in_daemon));
    table_free(&daemon->by_pid);
    table_free(&daemon->by_watch);
}

void daemon_free(daemon_t *daemon)
{
    if (!daemon)
        return;
    listener_close(daemon);
    receivers_close(daemon);
    http_server_free(daemon->http);
    upgrade_abandon(daemon);
    if (daemon->spawner_event)
        event_del(daemon->spawner_event);
    spawner_free(daemon->spawner);
    free_processes(daemon);
    free_extras(daemon);
    core_free(daemon->core);
    configs_free(daemon);
    for (size_t i = 0; i < COUNT_OF(daemon->rows); i++)
        free(daemon->rows[i].free);
    free(daemon->sheet);
    cell_waker_close(&daemon->waker);
    board_close(daemon->board);
    ledger_close(daemon->ledger);
    log_limits_free(daemon->log_limits);
    sweeper_free(daemon->sweeper);
    cores_free(daemon->cores);
    cgroups_close(daemon->cgroups);
    notifier_free(daemon->notifier);
    runtime_dir_close(daemon->dir);
    loop_close(daemon);
    free(daemon);
}
