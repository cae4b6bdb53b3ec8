/* What the kernel knows of a process on the board, read when it is asked for. */
#pragma once

#include <stdbool.h>

#include "sdk/paddock.h"

typedef struct {
    bool known;
    uint64_t cpu_ms, memory_bytes;
} usage_t;

/* Of the server's cgroup if it has one, else of its first process. */
usage_t usage_read(const paddock_board_host_t *host, const paddock_board_server_t *server);

/* A zombie does not; a process that /proc hides from us does. */
bool usage_process_lives(pid_t pid);
