#include "os/log_limits.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "os/log_trim.h"

#define SUFFIX ".log"
#define ID_SUFFIX_MIN 6
#define SEARCH_EVERY_MS (3600 * 1000)
#define WARN_EVERY_MS (600 * 1000)
#define LONGEST_PAUSE_MS 1000

/* Work is counted in stat calls, or what takes about as long. */
#define WORK_PER_CALL 128
#define WORK_TO_CHANGE_A_FILE 8
#define BYTES_FREED_PER_WORK (32 << 10)

/* A log waits in one lane. Each lane has one period, so it is in order of due time without sorting. */
static const int lane_period_ms[] = {100, 500, 2000, 8000, 32000};
enum {
    LANE_FASTEST = 0,
    LANE_OF_NEW_LOGS = 1,
    LANE_COUNT = COUNT_OF(lane_period_ms),
};

typedef struct {
    list_t node;      /* in a lane, or among the exited */
    const char *name; /* FLEET/SERVER */
    uint64_t disk_bytes;
    off_t length;
    int64_t visited_ms, due_ms;
    int64_t exited_unix_ms;
    int lane;
    bool was_live; /* when last asked */
} log_t;

struct log_limits {
    char *log_dir;
    uid_t owner;
    log_caps_t caps;
    log_limits_is_live_t *is_live;
    void *context;

    void *by_name; /* a tsearch tree */
    list_t lanes[LANE_COUNT], exited;
    size_t watched_count, exited_count;
    bool exited_are_sorted;
    uint64_t total_bytes;

    struct {
        DIR *top, *fleet;
        char fleet_name[NAME_MAX + 1];
        int64_t due_ms;
    } search;

    int64_t now_ms, next_warning_ms, next_squeeze_ms;
    int64_t work; /* left for this call */
};

typedef struct {
    char text[PATH_MAX];
} path_t;

static path_t path_of(const log_limits_t *limits, const log_t *log)
{
    path_t path;
    if (snprintf(path.text, sizeof path.text, "%s/%s" SUFFIX, limits->log_dir, log->name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

static void warn(log_limits_t *limits, const char *action, const char *path, int cause)
{
    if (limits->now_ms < limits->next_warning_ms)
        return;
    limits->next_warning_ms = limits->now_ms + WARN_EVERY_MS;
    log_warning("cannot %s %s, so logs may outgrow their limits: %s", action, path, strerror(cause));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const log_t *)a)->name, ((const log_t *)b)->name);
}

static log_t *first_in(const list_t *list)
{
    return list_is_empty(list) ? NULL : container_of(list->next, log_t, node);
}

/* Due times are rounded up, so that one wake-up serves many logs. */
static void put_in_lane(log_limits_t *limits, log_t *log, int lane)
{
    int period_ms = lane_period_ms[lane], step_ms = period_ms < 2000 ? 100 : 1000;
    log->lane = lane;
    log->due_ms = (limits->now_ms + period_ms + step_ms - 1) / step_ms * step_ms;
    list_remove(&log->node);
    list_append(&limits->lanes[lane], &log->node);
}

/* NULL if it is known already, or memory is short. */
static log_t *add_log(log_limits_t *limits, const char *fleet, const char *server)
{
    size_t name_size = strlen(fleet) + strlen(server) + 2;
    log_t *log = calloc(1, sizeof *log + name_size);
    if (!log)
        return NULL;
    snprintf((char *)(log + 1), name_size, "%s/%s", fleet, server);
    log->name = (const char *)(log + 1);
    log_t *const *found = tsearch(log, &limits->by_name, compare_names);
    if (!found || *found != log) {
        free(log);
        return NULL;
    }
    log->visited_ms = limits->now_ms;
    list_init(&log->node);
    put_in_lane(limits, log, LANE_OF_NEW_LOGS);
    limits->watched_count++;
    return log;
}

static void forget(log_limits_t *limits, log_t *log)
{
    limits->total_bytes -= log->disk_bytes;
    list_remove(&log->node);
    tdelete(log, &limits->by_name, compare_names);
    free(log);
}

static void note_size(log_limits_t *limits, log_t *log, const struct stat *status)
{
    limits->total_bytes -= log->disk_bytes;
    log->disk_bytes = (uint64_t)status->st_blocks * 512;
    log->length = status->st_size;
    limits->total_bytes += log->disk_bytes;
}

/* True if there is more to cut. */
static bool trim(log_limits_t *limits, log_t *log, uint64_t keep_bytes)
{
    path_t path = path_of(limits, log);
    uint64_t before = log->disk_bytes;
    struct stat status = {0};
    int fd = open(path.text, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int result = fd < 0 ? -errno : log_trim(fd, (off_t)keep_bytes);
    if (result == -ENOENT || (fd >= 0 && fstat(fd, &status) == 0))
        note_size(limits, log, &status);
    if (fd >= 0)
        close(fd);
    if (result < 0 && result != -ENOENT)
        warn(limits, "trim", path.text, -result);
    limits->work -= WORK_TO_CHANGE_A_FILE;
    if (before > log->disk_bytes)
        limits->work -= (int64_t)((before - log->disk_bytes) / BYTES_FREED_PER_WORK);
    return result > 0 && log->disk_bytes < before;
}

/* The slowest lane in which the log, at its present rate, grows by an eighth of its cap between two visits. It slows
 * by one lane at a time, or two if it has not grown, and no further than the number of logs calls for. */
static int choose_lane(const log_limits_t *limits, const log_t *log, off_t grown_bytes)
{
    const log_caps_t *caps = &limits->caps;
    uint64_t cap = caps->server_bytes ? caps->server_bytes : caps->total_bytes / limits->watched_count;
    int slowest = LANE_COUNT - 1 - (limits->watched_count <= 256) - (limits->watched_count <= 64);
    int slower = log->lane + (grown_bytes || log->lane == LANE_FASTEST ? 1 : 2);
    int lane = slower < slowest ? slower : slowest;
    double bytes_per_ms = (double)grown_bytes / (double)(limits->now_ms - log->visited_ms + 1);
    while (cap && lane > LANE_FASTEST && bytes_per_ms * lane_period_ms[lane] > (double)cap / 8)
        lane--;
    return lane;
}

/* The file's time becomes that of the exit, so that a later supervisor keeps a silent game's log as long as we do. */
static void retire(log_limits_t *limits, log_t *log, const struct stat *status)
{
    log->exited_unix_ms = log->was_live ? clock_unix_ms() : (int64_t)status->st_mtime * 1000;
    if (log->was_live)
        utimensat(AT_FDCWD, path_of(limits, log).text, NULL, AT_SYMLINK_NOFOLLOW);
    if (limits->exited_count &&
        container_of(limits->exited.previous, log_t, node)->exited_unix_ms > log->exited_unix_ms)
        limits->exited_are_sorted = false;
    list_remove(&log->node);
    list_append(&limits->exited, &log->node);
    limits->watched_count--;
    limits->exited_count++;
}

static void visit(log_limits_t *limits, log_t *log)
{
    limits->work--;
    bool is_live = limits->is_live(limits->context, strrchr(log->name, '/') + 1);
    struct stat status;
    bool exists =
        lstat(path_of(limits, log).text, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == limits->owner;
    if (!exists)
        status = (struct stat){0};
    off_t grown_bytes = status.st_size > log->length ? status.st_size - log->length : 0;
    note_size(limits, log, &status);
    uint64_t cap = limits->caps.server_bytes;
    bool has_more_to_cut = cap && log->disk_bytes > cap && trim(limits, log, cap - cap / 4);
    log->was_live |= is_live;

    if (has_more_to_cut) {
        put_in_lane(limits, log, LANE_FASTEST);
        list_remove(&log->node); /* first in line for the next call, or a fast writer would outrun the steps */
        list_insert_after(&limits->lanes[LANE_FASTEST], &log->node);
        log->due_ms = limits->now_ms;
    } else if (is_live) {
        put_in_lane(limits, log, choose_lane(limits, log, grown_bytes));
        log->visited_ms = limits->now_ms;
    } else if (exists && (limits->caps.keep_ms || limits->caps.total_bytes)) {
        retire(limits, log, &status);
    } else {
        limits->watched_count--;
        forget(limits, log);
    }
}

/* The one that has been due longest, so that no lane starves another. */
static log_t *next_to_visit(const log_limits_t *limits)
{
    log_t *next = NULL;
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        log_t *first = first_in(&limits->lanes[lane]);
        if (first && (!next || first->due_ms < next->due_ms))
            next = first;
    }
    return next;
}

/* Only FLEET-xxxxxx.log, since the admin may have chosen a folder that holds other programs' logs too. */
static bool server_from_file(char server[NAME_MAX + 1], const char *fleet, const char *file)
{
    const char *dash = strrchr(file, '-');
    if (!dash || (size_t)(dash - file) != strlen(fleet) || strncmp(file, fleet, (size_t)(dash - file)) != 0)
        return false;
    const char *end = dash + 1 + strspn(dash + 1, "0123456789abcdefghijklmnopqrstuvwxyz");
    if (end - (dash + 1) < ID_SUFFIX_MIN || strcmp(end, SUFFIX) != 0)
        return false;
    text_copy(server, (size_t)(end - file) + 1, file);
    return true;
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
    *folder = NULL;
}

static void enter_next_fleet(log_limits_t *limits)
{
    const struct dirent *entry = readdir(limits->search.top);
    if (!entry) {
        close_folder(&limits->search.top);
        return;
    }
    if (entry->d_name[0] == '.')
        return;
    text_copy(limits->search.fleet_name, sizeof limits->search.fleet_name, entry->d_name);
    int fd = openat(dirfd(limits->search.top), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && !(limits->search.fleet = fdopendir(fd)))
        close(fd);
}

static void look_at_next_file(log_limits_t *limits)
{
    const struct dirent *entry = readdir(limits->search.fleet);
    char server[NAME_MAX + 1];
    if (!entry) {
        close_folder(&limits->search.fleet);
    } else if (server_from_file(server, limits->search.fleet_name, entry->d_name)) {
        log_t *log = add_log(limits, limits->search.fleet_name, server);
        if (log)
            visit(limits, log);
    }
}

static void search(log_limits_t *limits)
{
    if (!limits->search.top && limits->now_ms >= limits->search.due_ms) {
        limits->search.due_ms = limits->now_ms + SEARCH_EVERY_MS;
        limits->search.top = opendir(limits->log_dir);
        if (!limits->search.top && errno != ENOENT)
            warn(limits, "read", limits->log_dir, errno);
    }
    for (; limits->search.top && limits->work > 0; limits->work--) {
        if (limits->search.fleet)
            look_at_next_file(limits);
        else
            enter_next_fleet(limits);
    }
}

static int compare_exits(const void *a, const void *b)
{
    int64_t first = (*(log_t *const *)a)->exited_unix_ms, second = (*(log_t *const *)b)->exited_unix_ms;
    return (first > second) - (first < second);
}

static void sort_exited(log_limits_t *limits)
{
    log_t **logs = calloc(limits->exited_count, sizeof(log_t *));
    if (!logs)
        return;
    size_t count = 0;
    list_for_each (node, &limits->exited)
        logs[count++] = container_of(node, log_t, node);
    qsort(logs, count, sizeof(log_t *), compare_exits);
    list_init(&limits->exited);
    for (size_t i = 0; i < count; i++)
        list_append(&limits->exited, &logs[i]->node);
    limits->exited_are_sorted = true;
    free(logs);
}

static bool is_over_total(const log_limits_t *limits)
{
    return limits->caps.total_bytes && limits->total_bytes > limits->caps.total_bytes;
}

/* False if the oldest log is not due to go. */
static bool expire_oldest(log_limits_t *limits)
{
    const log_caps_t *caps = &limits->caps;
    log_t *log = first_in(&limits->exited);
    if (!log || !(caps->keep_ms || caps->total_bytes))
        return false;
    bool is_too_old = caps->keep_ms && clock_unix_ms() - log->exited_unix_ms >= caps->keep_ms;
    if (!is_too_old && !is_over_total(limits) && limits->exited_count <= LOG_LIMITS_MAX_EXITED)
        return false;
    path_t path = path_of(limits, log);
    if (unlink(path.text) < 0 && errno != ENOENT)
        warn(limits, "remove", path.text, errno);
    limits->work -= WORK_TO_CHANGE_A_FILE + (int64_t)(log->disk_bytes / BYTES_FREED_PER_WORK);
    limits->exited_count--;
    forget(limits, log);
    return true;
}

/* Cuts the largest live log by up to half, and not below its share of three quarters of the total. */
static void squeeze_largest(log_limits_t *limits)
{
    log_t *largest = NULL;
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        list_for_each (node, &limits->lanes[lane]) {
            log_t *log = container_of(node, log_t, node);
            if (!largest || log->disk_bytes > largest->disk_bytes)
                largest = log;
        }
    }
    limits->work -= (int64_t)limits->watched_count / 128 + 1;
    uint64_t before = limits->total_bytes;
    if (largest) {
        uint64_t share = limits->caps.total_bytes / 4 * 3 / limits->watched_count, half = largest->disk_bytes / 2;
        trim(limits, largest, half > share ? half : share);
    }
    if (limits->total_bytes >= before) /* nothing can be cut: do not spin */
        limits->next_squeeze_ms = limits->now_ms + 5 * LONGEST_PAUSE_MS;
}

static void make_room(log_limits_t *limits)
{
    if (!limits->exited_are_sorted)
        sort_exited(limits);
    while (limits->work > 0 && expire_oldest(limits))
        continue;
    while (limits->work > 0 && is_over_total(limits) && limits->now_ms >= limits->next_squeeze_ms)
        squeeze_largest(limits);
}

int log_limits_tend(log_limits_t *limits, int64_t now_ms)
{
    limits->now_ms = now_ms;
    limits->work = WORK_PER_CALL / 2;
    for (log_t *log; limits->work > 0 && (log = next_to_visit(limits)) && log->due_ms <= now_ms;)
        visit(limits, log);

    limits->work = WORK_PER_CALL / 2; /* a share of its own, which busy logs cannot use up */
    search(limits);
    if (!limits->search.top) /* only now is it known which are oldest */
        make_room(limits);

    const log_t *next = next_to_visit(limits);
    int64_t pause_ms = next ? next->due_ms - now_ms : LONGEST_PAUSE_MS;
    if (limits->work <= 0 || pause_ms < 1)
        return 1;
    if (next && next->lane != LANE_FASTEST && pause_ms < lane_period_ms[LANE_FASTEST])
        return lane_period_ms[LANE_FASTEST]; /* so that quiet logs share a wake-up */
    return pause_ms < LONGEST_PAUSE_MS ? (int)pause_ms : LONGEST_PAUSE_MS;
}

log_limits_t *log_limits_new(const char *log_dir, const log_caps_t *caps, log_limits_is_live_t *is_live, void *context)
{
    log_limits_t *limits = malloc(sizeof *limits);
    char *copy = strdup(log_dir);
    if (!limits || !copy) {
        free(limits);
        free(copy);
        return NULL;
    }
    *limits = (log_limits_t){.log_dir = copy,
                             .owner = geteuid(),
                             .caps = *caps,
                             .is_live = is_live,
                             .context = context,
                             .exited_are_sorted = true};
    for (int lane = 0; lane < LANE_COUNT; lane++)
        list_init(&limits->lanes[lane]);
    list_init(&limits->exited);
    return limits;
}

void log_limits_free(log_limits_t *limits)
{
    if (!limits)
        return;
    close_folder(&limits->search.fleet);
    close_folder(&limits->search.top);
    tdestroy(limits->by_name, free);
    free(limits->log_dir);
    free(limits);
}

void log_limits_set_caps(log_limits_t *limits, const log_caps_t *caps)
{
    if (!limits->caps.keep_ms && !limits->caps.total_bytes)
        limits->search.due_ms = 0; /* exited servers' logs were not being followed */
    limits->caps = *caps;
    limits->next_squeeze_ms = 0;
}

void log_limits_watch(log_limits_t *limits, const char *fleet, const char *server, int64_t now_ms)
{
    limits->now_ms = now_ms;
    log_t *log = add_log(limits, fleet, server);
    if (log)
        log->was_live = true;
}

uint64_t log_limits_total_bytes(const log_limits_t *limits)
{
    return limits->total_bytes;
}
