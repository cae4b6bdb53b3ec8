/* Servers' output and console. The games hold these files themselves; we open them only when asked. */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "base/problem.h"

#define LOGS_TAIL_MAX_BYTES 8192
#define LOGS_CONSOLE_LINE_MAX_BYTES (PIPE_BUF - 1)

/* LOG_DIR/FLEET/SERVER.log */
int logs_path(char path[PATH_MAX], const char *log_dir, const char *fleet, const char *server, problem_t *problem);

/* Makes LOG_DIR/FLEET, which games cannot write. */
int logs_make_folder(const char *log_dir, const char *fleet, problem_t *problem);

/* The last `lines` lines within the last LOGS_TAIL_MAX_BYTES, printable, with newlines between them and none after.
 * If `text` is too small, it gets the end. Returns the length: 0 for a log that is empty or cannot be read. */
size_t logs_tail(const char *path, unsigned lines, char *text, size_t size);

/* Writes `line` and a newline to a server's stdin FIFO, whole or not at all. Never waits or raises SIGPIPE. */
int logs_write_console(const char *fifo_path, const char *line, problem_t *problem);
