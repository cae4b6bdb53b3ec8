/* Discards the oldest part of a log that a game is appending to, and reads what is left. The discarded part becomes a
 * hole, so the file keeps its length and offsets, and stops using the disk. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define LOG_TRIM_MIN_KEPT_BYTES ((off_t)16 << 10) /* so that logs_tail never reaches the hole */
#define LOG_TRIM_STEP_BYTES ((off_t)8 << 20)
#define LOG_TRIM_MOVED_MAX_BYTES ((off_t)4 << 20)

/* Keeps about the last `keep_bytes`, from the start of a line. `fd` is open for reading and writing, without O_APPEND.
 * Discards at most LOG_TRIM_STEP_BYTES: returns 1 if there is more to do, 0 if not, or -errno. */
int log_trim(int fd, off_t keep_bytes);

/* What log_trim does on a file system without holes: moves at most the last LOG_TRIM_MOVED_MAX_BYTES to the start and
 * truncates. What the game writes in the microseconds before the truncation is lost. */
int log_trim_by_moving(int fd, off_t keep_bytes);

/* As pread, but from the first kept byte at or after *offset, which it advances; start with 0. It gives no NUL bytes,
 * and starts again if the file has shrunk. Returns 0 at the end (a follower asks again later), or -errno. */
ssize_t log_read_kept(int fd, off_t *offset, char *bytes, size_t size);
