#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "fake_tree.h"
#include "os/log_limits.h"
#include "os/log_trim.h"
#include "os/logs.h"

#define KIB INT64_C(1024)
#define LINE_BYTES 100
#define HOUR_MS (3600 * 1000)
#define LIVE "logs/arena/arena-live00.log"

static int64_t now_ms;
static bool all_have_exited;
static int visits;

static bool is_live(void *context, const char *server)
{
    (void)context;
    visits++;
    return !all_have_exited && strstr(server, "live");
}

static log_limits_t *start(log_caps_t caps)
{
    all_have_exited = false;
    visits = 0;
    return log_limits_new("logs", &caps, is_live, NULL);
}

static void run_for(log_limits_t *limits, int64_t ms)
{
    for (int64_t end_ms = now_ms + ms; now_ms < end_ms;) {
        int before = visits, pause_ms = log_limits_tend(limits, now_ms);
        assert_in_range(pause_ms, 1, 1000);
        assert_in_range(visits - before, 0, 128);
        now_ms += pause_ms;
    }
}

/* Each line holds its own number. */
static void append_lines(const char *path, long first, long count)
{
    if (!fake_exists(path))
        fake_write("", "%s", path);
    FILE *file = fopen(path, "a");
    for (long line = first; line < first + count; line++)
        fprintf(file, "%0*ld\n", LINE_BYTES - 1, line);
    fclose(file);
}

static void add_old_log(const char *path, long lines, time_t age_hours)
{
    append_lines(path, 0, lines);
    struct timespec then = {.tv_sec = time(NULL) - age_hours * 3600};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static int64_t disk_bytes(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_blocks * 512;
}

/* Checks that what is kept is whole lines without a gap, up to `end`, and returns how many bytes that is. */
static size_t kept_bytes(const char *path, long end)
{
    static char kept[2 << 20];
    int fd = open(path, O_RDONLY);
    off_t offset = 0;
    size_t length = 0;
    for (ssize_t got; (got = log_read_kept(fd, &offset, kept + length, 1000)) > 0; length += (size_t)got)
        assert_true(length < sizeof kept - 2000);
    close(fd);
    assert_int_equal(length % LINE_BYTES, 0);
    for (size_t at = 0; at < length; at += LINE_BYTES)
        assert_int_equal(strtol(kept + at, NULL, 10), end - (long)((length - at) / LINE_BYTES));

    char tail[2 * LOGS_TAIL_MAX_BYTES];
    assert_int_equal(logs_tail(path, 1000, tail, sizeof tail), LOGS_TAIL_MAX_BYTES - 1);
    assert_int_equal(strtol(strrchr(tail, '\n'), NULL, 10), end - 1);
    return length;
}

static void trimming_beside_a_writer_loses_no_recent_line(void **state)
{
    (void)state;
    append_lines(LIVE, 0, 0);
    pid_t game = fork();
    if (game == 0) {
        append_lines(LIVE, 0, 50000);
        _exit(0);
    }
    int fd = open(LIVE, O_RDWR);
    while (waitpid(game, NULL, WNOHANG) == 0)
        assert_int_equal(log_trim(fd, 100000), 0);
    assert_int_equal(log_trim(fd, 100000), 0);
    assert_int_equal(kept_bytes(LIVE, 50000), 100000);
    assert_int_equal(log_trim(fd, 0), 0);
    assert_in_range(kept_bytes(LIVE, 50000), LOG_TRIM_MIN_KEPT_BYTES, LOG_TRIM_MIN_KEPT_BYTES + LINE_BYTES);
    assert_true(disk_bytes(LIVE) <= 256 * KIB);
    close(fd);
}

static void without_holes_the_end_moves_to_the_start_and_followers_follow(void **state)
{
    (void)state;
    append_lines(LIVE, 0, 3000);
    int fd = open(LIVE, O_RDWR);
    char line[LINE_BYTES];
    off_t follower = lseek(fd, 0, SEEK_END);
    assert_int_equal(log_read_kept(fd, &follower, line, sizeof line), 0);
    assert_int_equal(log_trim_by_moving(fd, 199950), 0);
    append_lines(LIVE, 3000, 1);
    assert_int_equal(kept_bytes(LIVE, 3001), 200100);
    assert_int_equal(log_read_kept(fd, &follower, line, sizeof line), LINE_BYTES);
    assert_int_equal(strtol(line, NULL, 10), 1000);
    close(fd);
}

static void a_fast_log_stays_near_its_cap(void **state)
{
    (void)state;
    log_limits_t *limits = start((log_caps_t){.server_bytes = 1024 * KIB});
    log_limits_watch(limits, "arena", "arena-live00", now_ms);
    run_for(limits, 10000);
    long lines = 0;
    for (; lines < 100000; lines += 1000) {
        append_lines(LIVE, lines, 1000);
        run_for(limits, 100);
        assert_true(disk_bytes(LIVE) <= 1200 * KIB);
    }
    append_lines(LIVE, lines, 2 * lines); /* several steps' worth */
    run_for(limits, 1000);
    assert_in_range(kept_bytes(LIVE, 3 * lines), 768 * KIB, 768 * KIB + LINE_BYTES);
    assert_int_equal(log_limits_total_bytes(limits), disk_bytes(LIVE));
    log_limits_free(limits);
}

static void quiet_logs_are_visited_seldom_but_all_in_turn(void **state)
{
    (void)state;
    log_limits_t *limits = start((log_caps_t){.server_bytes = 1024 * KIB});
    for (int i = 0; i < 2000; i++) {
        char server[32];
        snprintf(server, sizeof server, "arena-live%d", i % 1000);
        log_limits_watch(limits, "arena", server, now_ms);
    }
    run_for(limits, 60000);
    visits = 0;
    run_for(limits, 330000);
    assert_in_range(visits, 9000, 11000);
    log_limits_free(limits);
}

static void logs_expire_from_the_exit_and_strangers_files_never(void **state)
{
    (void)state;
    const char *strangers[] = {"logs/apt/history.log", "logs/arena/arena-notes.log", "logs/arena/arena-old000.log.gz",
                               "logs/arena-old000.log"};
    for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++)
        add_old_log(strangers[i], 1, 100);
    assert_int_equal(symlink("../apt/history.log", "logs/arena/arena-link00.log"), 0);
    add_old_log(LIVE, 1, 100);
    add_old_log("logs/arena/arena-old000.log", 1, 3);
    add_old_log("logs/arena/arena-recent.log", 1, 1);
    log_caps_t caps = {.keep_ms = 2 * HOUR_MS};
    log_limits_t *limits = start((log_caps_t){0});
    run_for(limits, 5000);
    assert_true(fake_exists("logs/arena/arena-old000.log"));
    log_limits_set_caps(limits, &caps);
    run_for(limits, 5000);
    assert_false(fake_exists("logs/arena/arena-old000.log"));
    all_have_exited = true;
    run_for(limits, 5000);
    log_limits_free(limits);

    limits = log_limits_new("logs", &caps, is_live, NULL);
    run_for(limits, 5000);
    assert_true(fake_exists(LIVE) && fake_exists("logs/arena/arena-recent.log"));
    log_limits_set_caps(limits, &(log_caps_t){.total_bytes = 1});
    run_for(limits, 5000);
    assert_false(fake_exists(LIVE));
    assert_int_equal(log_limits_total_bytes(limits), 0);
    for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++)
        assert_true(fake_exists(strangers[i]));
    assert_true(fake_exists("logs/arena/arena-link00.log"));
    log_limits_free(limits);
}

static const char *exited_log(int age_hours)
{
    static char path[64];
    snprintf(path, sizeof path, "logs/f%d/f%d-%06d.log", age_hours % 3, age_hours % 3, age_hours);
    return path;
}

static void over_the_total_the_oldest_exited_go_and_then_the_largest_is_cut(void **state)
{
    (void)state;
    const char *small = "logs/arena/arena-live01.log";
    for (int age = 0; age < 200; age++)
        add_old_log(exited_log(age), 1, age);
    append_lines(LIVE, 0, 5000);
    append_lines(small, 0, 1000);
    int64_t total = disk_bytes(LIVE) + disk_bytes(small) + 50 * disk_bytes(exited_log(0));
    log_limits_t *limits = start((log_caps_t){.total_bytes = (uint64_t)total});
    run_for(limits, 5000);
    for (int age = 0; age < 200; age++)
        assert_int_equal(fake_exists(exited_log(age)), age < 50);
    assert_int_equal(kept_bytes(LIVE, 5000), 500000);

    append_lines(LIVE, 5000, 50000);
    run_for(limits, 5000);
    assert_false(fake_exists(exited_log(0)));
    assert_true(disk_bytes(LIVE) + disk_bytes(small) <= total);
    assert_true(kept_bytes(LIVE, 55000) > (size_t)total / 4);
    assert_int_equal(kept_bytes(small, 1000), 100000);

    log_limits_set_caps(limits, &(log_caps_t){.total_bytes = 1});
    run_for(limits, 1000);
    assert_true(log_limits_tend(limits, now_ms) > 1); /* a cap that cannot be met does not make it spin */
    log_limits_free(limits);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(trimming_beside_a_writer_loses_no_recent_line),
        scratch_test(without_holes_the_end_moves_to_the_start_and_followers_follow),
        scratch_test(a_fast_log_stays_near_its_cap),
        scratch_test(quiet_logs_are_visited_seldom_but_all_in_turn),
        scratch_test(logs_expire_from_the_exit_and_strangers_files_never),
        scratch_test(over_the_total_the_oldest_exited_go_and_then_the_largest_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
