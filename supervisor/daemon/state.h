/* The running supervisor: what the daemon's files share. */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>

#include "api/api.h"
#include "config/config.h"
#include "core/core.h"
#include "daemon/daemon.h"
#include "daemon/stored.h"
#include "http/timer.h"
#include "os/cgroups.h"
#include "os/cores.h"
#include "os/log_limits.h"
#include "os/notify.h"
#include "os/process.h"
#include "os/runtime_dir.h"
#include "os/spawn.h"
#include "os/sweep.h"
#include "shm/board.h"
#include "shm/cell.h"
#include "shm/ledger.h"

enum {
    TICK_MS = 250,       /* between samples of heartbeats and counters; twice that on a crowded host */
    LOG_DRAIN_MS = 1000, /* for the last lines, before an exit or an exec */
};

typedef struct daemon daemon_t;

/* A configuration that is in the ledger for as long as something refers to it. */
typedef struct {
    list_t in_daemon;
    config_t *config;
    uint64_t id;
    ledger_handle_t record;
    uint32_t users;
} kept_config_t;

/* The attachments of the core's fleets, revisions and servers. */

typedef struct {
    kept_config_t *config;
    bool has_log_folder;
    fleet_measures_t measures;
    uint64_t refusals[PDK_REFUSAL_KINDS]; /* of players; [n] is PADDOCK_REFUSED_MALFORMED - n */
} fleet_extra_t;

typedef struct {
    kept_config_t *config;
    user_t *user; /* once it has been looked up */
    int64_t typical_start_ms;
} revision_extra_t;

/* It outlives its server, until all that the server left has been cleared away. */
typedef struct {
    list_t in_daemon; /* running or dead */
    server_t *server; /* NULL once dead */
    daemon_t *daemon;
    const char *sampled_later; /* what came a batch after it in the last pass; only for prefetching */
    cell_t cell;
    stored_process_t *stored; /* in the ledger */
    ledger_handle_t record;
    pid_t pid;      /* 0 if it is not known to have run */
    pid_t lingerer; /* the member of its group that was last seen alive */
    int pidfd, watch, journal_fd;
    uint32_t heartbeat_ms, reconnect_ms; /* as in the cell */
    uint32_t refusals[PDK_REFUSAL_KINDS];
    bool was_adopted;
    bool was_bridged;  /* set once it is dead */
    bool is_lingering; /* it has exited in a stop, and its group has not */
    bool is_unheard;   /* the event loop had no memory to watch it */
    process_exit_t ending;
    int64_t died_ms;
    cpu_set_t *cpus;   /* NULL unless it is pinned */
    list_t in_tending; /* not executed yet, lingering or unheard */
    table_node_t by_pid, by_watch;
    struct event exit_event;
} process_t;

/* Which rows of one table of the board are free. */
typedef struct {
    uint32_t *free, free_count, free_capacity;
    uint32_t next;
} rows_t;

typedef enum {
    ENDING_NONE,
    ENDING_STOPPED,
    ENDING_LEAVE,
    ENDING_UPGRADE,
} ending_t;

struct daemon {
    daemon_options_t options;
    char program[PATH_MAX], bridge[PATH_MAX + 16];
    char prefix[OBJECT_PREFIX_MAX + 1]; /* of this directory's shared-memory objects */
    char mark[sizeof SWEEP_MARK + OBJECT_PREFIX_MAX];
    char start_id[40];
    int64_t started_ms;
    uint64_t open_files, open_files_before;
    ending_t ending;
    bool finishes_a_stop; /* run by `after-exit` */

    core_t *core;
    kept_config_t *config; /* the last good one */
    list_t configs;
    bool reload_was_refused;
    problem_list_t problems; /* of the last load */

    runtime_dir_t *dir;
    ledger_t *ledger;
    ledger_handle_t host_record;
    stored_host_t host;
    ledger_handle_t key_record;
    stored_key_t key;
    char *sheet; /* scratch for data.c */
    uint32_t sheet_size;
    board_t *board;
    bool board_is_short;
    rows_t rows[PADDOCK_BOARD_SLOTS + 1];
    cell_waker_t waker;

    list_t running, dead, tending;
    uint32_t dead_count;
    table_t by_pid, by_watch;
    spawner_t *spawner;
    sweeper_t *sweeper;
    cgroups_t *cgroups;
    problem_t no_cgroups;
    cores_t *cores;
    log_limits_t *log_limits;
    notifier_t *notifier;
    int64_t sampled_ms, memory_checked_ms, extended_ms;
    uint64_t available_memory;
    bool status_is_stale, watches_ran_out;
    unsigned stop_signals;

    struct event_base *base;
    int listener, signals, doorbell;
    struct event *signal_event, *doorbell_event, *spawner_event;
    struct event *core_timer, *tick_timer, *tend_timer, *watchdog_timer, *logs_timer;
    int64_t core_timer_at_ms;
    api_host_t api_host;
    api_t api;
    http_server_t *http;
    struct listener *tcp, *next_tcp;
    struct receivers *receivers;
    int64_t next_status_wait_us;
    bool may_have_zombies, launch_awaits_sweep;
    bool has_configured, report_is_stale, matches_are_stale;
    uint64_t report_sequence;
    struct {
        int64_t sampled_ms;
        double up_seconds, idle_seconds, idle_cores;
    } cpu;
    struct {
        int64_t next_look_ms;
        bool logs_are_full, data_is_full;
    } disks;
    struct upgrade *upgrade;
    spawn_claim_t probe_claim;
};

static inline process_t *process_of(const server_t *server)
{
    return server->attachment.data;
}
