/* Starts a server's process. Each thing is recorded before it is made, so that a crash leaves nothing unknown. */
#include "daemon/parts.h"

#include "base/clock.h"
#include "base/text.h"
#include "config/launch.h"
#include "os/files.h"
#include "os/journal_stream.h"
#include "os/logs.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    GIVE_WAY_MS = 100
};

typedef struct {
    const user_t *user; /* NULL: the supervisor's own */
    char log[PATH_MAX], console[PATH_MAX], data[PATH_MAX], cgroup[PATH_MAX];
} setting_t;

typedef struct {
    char *list[16];
    char user[300], logname[300], home[1100];
} defaults_t;

/* A game inherits these and nothing else, so that no secret and nothing of systemd's reaches it. */
static void collect_defaults(defaults_t *defaults, char *mark, const user_t *user)
{
    static const char *const inherited[] = {
        "PATH=", "LANG=", "LC_ALL=", "TZ=", "TMPDIR=", "HOME=", "USER=", "LOGNAME="};
    const size_t not_about_the_user = 5;
    size_t count = 0;
    defaults->list[count++] = mark;
    for (size_t i = 0; i < (user ? not_about_the_user : COUNT_OF(inherited)); i++) {
        char **entry = environ;
        while (*entry && strncmp(*entry, inherited[i], strlen(inherited[i])) != 0)
            entry++;
        if (*entry)
            defaults->list[count++] = *entry;
    }
    if (user) {
        snprintf(defaults->user, sizeof defaults->user, "USER=%s", user->name);
        snprintf(defaults->logname, sizeof defaults->logname, "LOGNAME=%s", user->name);
        snprintf(defaults->home, sizeof defaults->home, "HOME=%s", user->home);
        defaults->list[count++] = defaults->user;
        defaults->list[count++] = defaults->logname;
        defaults->list[count++] = defaults->home;
    }
    defaults->list[count] = NULL;
}

static int find_user(revision_t *revision, setting_t *setting, problem_t *problem)
{
    revision_extra_t *extra = revision->attachment.data;
    if (revision->spec->resources.user && !extra->user) {
        user_t *user = malloc(sizeof *user);
        if (!user)
            return problem_set(problem, "out of memory");
        if (resources_find_user(revision->spec, user, problem) < 0) {
            free(user);
            return -1;
        }
        extra->user = user;
    }
    setting->user = extra->user && extra->user->uid != geteuid() ? extra->user : NULL;
    return 0;
}

static int prepare_folders(daemon_t *daemon, server_t *server, setting_t *setting, problem_t *problem)
{
    const fleet_spec_t *spec = server->revision->spec;
    fleet_extra_t *fleet = server->fleet->attachment.data;
    if (!fleet->has_log_folder && logs_make_folder(daemon->host.log_dir, spec->name, problem) < 0)
        return -1;
    fleet->has_log_folder = true;
    if (spec->uses_data_dir && (path_of_data(daemon->config->config, server, setting->data, problem) < 0 ||
                                files_make_folders(setting->data, 0700, setting->user, problem) < 0))
        return -1;
    if (logs_path(setting->log, daemon->host.log_dir, spec->name, server->id, problem) < 0)
        return -1;
    return path_of_console(daemon, server->id, setting->console, problem);
}

static int record_and_make_cell(process_t *process, problem_t *problem)
{
    daemon_t *daemon = process->daemon;
    server_t *server = process->server;
    cell_name_t name;
    if (cell_choose_name(&name, daemon->prefix, problem) < 0)
        return -1;
    stored_process_t stored = {.claim = spawn_claim_new()};
    text_copy(stored.id, sizeof stored.id, server->id);
    text_copy(stored.cell, sizeof stored.cell, name.object.text);
    memcpy(stored.wake, name.wake, sizeof stored.wake);
    process->stored = ledger_put_live(daemon->ledger, &process->record, STORED_PROCESS, server->saved.serial, &stored,
                                      sizeof stored, problem);
    if (!process->stored || save_server_record(daemon, server, problem) < 0)
        return -1;
    const cell_plan_t plan = cells_plan(daemon, server);
    const int descriptor = cell_create(&process->cell, &name, &plan, problem);
    if (descriptor < 0)
        return -1;
    close(descriptor); /* the child opens its own */
    data_set_first_labels(daemon, server);
    cells_watch(process);
    return 0;
}

static int spawn(process_t *process, setting_t *setting, problem_t *problem)
{
    daemon_t *daemon = process->daemon;
    const server_t *server = process->server;
    const fleet_spec_t *spec = server->revision->spec;
    defaults_t defaults;
    collect_defaults(&defaults, daemon->mark, setting->user);
    launch_t *launch =
        launch_build(spec, &(launch_facts_t){server->id, server->saved.index, daemon->config->config->address,
                                             server->saved.ports, spec->uses_data_dir ? setting->data : NULL,
                                             defaults.list, spec->bridged ? daemon->bridge : NULL,
                                             daemon->config->config->name, daemon->config->config->region});
    if (!launch)
        return problem_set(problem, "out of memory");
    const object_path_t cell = object_path(&process->cell.name.object);
    const spawn_plan_t plan = {
        .program = launch->program,
        .arguments = (const char *const *)launch->argv,
        .environment = (const char *const *)launch->envp,
        .workdir = launch->workdir,
        .log_path = setting->log,
        .log_is_readable = spec->bridged,
        .output_descriptor = process->journal_fd,
        .stdin_path = setting->console,
        .cell_path = cell.text,
        .cgroup_procs_path = cgroups_procs_path(daemon->cgroups, server->id, setting->cgroup),
        .affinity = process->cpus,
        .has_nice = spec->resources.nice != 0,
        .nice = spec->resources.nice,
        .open_files = spec->resources.open_files,
        .user = setting->user,
        .claim = &process->stored->claim,
        .token = process->stored->claim.word,
    };
    const pid_t pid = spawn_start(daemon->spawner, &plan, &process->pidfd, problem);
    free(launch);
    process->pid = pid > 0 ? pid : 0;
    return pid > 0 ? 0 : -1;
}

/* Only resources_pin may give -EBUSY, which to the core means that stopping another server would help. */
static int start(process_t *process, problem_t *problem)
{
    daemon_t *daemon = process->daemon;
    server_t *server = process->server;
    const fleet_spec_t *spec = server->revision->spec;
    const cgroup_limits_t limits = resources_cgroup_limits(spec);
    setting_t setting;
    const int pinned = resources_pin(process, spec, problem);
    if (pinned < 0)
        return pinned;
    if (find_user(server->revision, &setting, problem) < 0 || prepare_folders(daemon, server, &setting, problem) < 0 ||
        record_and_make_cell(process, problem) < 0 ||
        cgroups_prepare(daemon->cgroups, server->id, &limits, problem) < 0)
        return -1;
    if (spec->log_to_journal) {
        process->journal_fd = journal_stream_open(JOURNAL_STREAM_SOCKET, server->id, problem);
        if (process->journal_fd < 0)
            return -1;
    }
    return spawn(process, &setting, problem);
}

static int check_room(daemon_t *daemon, problem_t *problem)
{
    if (daemon->core->processes + daemon->dead_count + DAEMON_SPARE_DESCRIPTORS > daemon->open_files)
        return problem_set(problem, "the supervisor's limit of %" PRIu64 " open files is used up; raise LimitNOFILE",
                           daemon->open_files);
    return 0;
}

int launch_server(void *context, server_t *server, problem_t *problem)
{
    daemon_t *daemon = context;
    const fleet_spec_t *spec = server->revision->spec;
    /* A world must never run twice, not even as what its last run left behind. Every bridge is left behind for a
     * moment, so the wait is no problem to show; the sweep warns of what does not die. */
    if ((spec->persistent || spec->uses_data_dir) && !tend_sweep(daemon)) {
        daemon->launch_awaits_sweep = true;
        return -EAGAIN;
    }
    problem_t cause = {"out of memory"};
    process_t *process = check_room(daemon, &cause) == 0 ? process_new(daemon, server) : NULL;
    const int result = process ? start(process, &cause) : -1;
    if (result < 0) {
        ledger_drop(daemon->ledger, &server->attachment.record);
        if (process)
            process_clear_away(process);
        problem_set(problem, "cannot start a server: %.400s", cause.text);
        return result;
    }
    process_watch(process);
    if (!spec_uses_cell(spec) || process->journal_fd >= 0) {
        list_append(&daemon->tending, &process->in_tending);
        tend_soon(daemon);
    }
    return 0;
}

/* A burst of starts fills every core, and callers would queue behind it. But callers who find no room need it. */
void launch_note_allocation(daemon_t *daemon, const fleet_t *fleet)
{
    const bool has_room = fleet->tally.free_slots && list_is_empty(&daemon->api.line);
    spawner_give_way(daemon->spawner, has_room ? GIVE_WAY_MS : 0);
}
