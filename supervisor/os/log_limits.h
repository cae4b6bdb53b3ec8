/* Caps the disk use of LOG_DIR/FLEET/SERVER.log without the games' help, and expires the logs of exited servers.
 * Logs are visited in turn, the fast-growing ones every 100 ms and quiet ones every 2 to 32 s (the more servers, the
 * more seldom), so a log can overshoot by what is written between two visits. Readers use os/log_trim.h.
 *
 * It touches only plain files of this user that are named as a server's log is. Two supervisors must not share a
 * LOG_DIR: each would take the other's servers for exited. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LOG_LIMITS_MAX_EXITED 100000 /* past this, the oldest expire early */

/* 0 means no limit. */
typedef struct {
    uint64_t server_bytes; /* a log above it is cut to three quarters of it, and never below 16 KiB */
    uint64_t total_bytes;  /* above it, exited servers' logs go, oldest first; then the largest live ones are cut */
    int64_t keep_ms;       /* from the server's exit */
} log_caps_t;

typedef struct log_limits log_limits_t;

typedef bool log_limits_is_live_t(void *context, const char *server);

/* Touches nothing yet. NULL only when memory is short. */
log_limits_t *log_limits_new(const char *log_dir, const log_caps_t *caps, log_limits_is_live_t *is_live, void *context);
void log_limits_free(log_limits_t *limits);

/* On reload. */
void log_limits_set_caps(log_limits_t *limits, const log_caps_t *caps);

/* Call it for each server that is launched or adopted; the file need not exist yet. No system call. Other logs are
 * found by a search at the start and once an hour. */
void log_limits_watch(log_limits_t *limits, const char *fleet, const char *server, int64_t now_ms);

/* Does a small, bounded amount of work, and returns in how many milliseconds to call again (1 to 1000). `now_ms` is
 * monotonic. Do not call it until adoption is over. Failures go to the log. */
int log_limits_tend(log_limits_t *limits, int64_t now_ms);

/* For tests: the disk use of all logs, as last seen. */
uint64_t log_limits_total_bytes(const log_limits_t *limits);
