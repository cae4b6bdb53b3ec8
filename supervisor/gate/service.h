/* The gate as a process: it listens, reloads on SIGHUP, and stops on SIGTERM or SIGINT. */
#pragma once

#include "gate/gate.h"

/* NULL, having logged every problem, if the file is refused. */
gate_config_t *service_load(const char *path);

extern const gate_part_t *const gate_parts[];

/* Runs `parts`, which ends with NULL, until it is told to stop. */
int service_run(const char *path, const gate_part_t *const *parts);
