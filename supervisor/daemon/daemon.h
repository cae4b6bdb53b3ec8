/* The supervisor as a program. Each way in returns an exit status. */
#pragma once

#include <stdbool.h>

#include "core/spec.h"

enum {
    DAEMON_SPARE_DESCRIPTORS = 48 /* kept for the API and the supervisor's own files */
};

typedef struct {
    const char *config_path;
    const char *dir; /* NULL: the default runtime directory */
    bool verbose;
    char **argv; /* for an upgrade to execute again */
} daemon_options_t;

int daemon_run(const daemon_options_t *options);

/* Could this program take over from the supervisor that runs there? It changes nothing. */
int daemon_probe(const daemon_options_t *options);

/* For the service manager, after the supervisor has gone: finishes a stop that was cut short. */
int daemon_after_exit(const daemon_options_t *options);

/* What the cell of one such server takes in /dev/shm. */
uint64_t daemon_cell_bytes(const fleet_spec_t *spec);
