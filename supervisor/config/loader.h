/* What the files of this folder share while one configuration is being read. */
#pragma once

#include "config/config.h"
#include "config/snapshot.h"
#include "yaml/values.h"

enum {
    CONFIG_MAX_WORDS = 4096,             /* in a command */
    CONFIG_MAX_ENV_NAMES = 4096,         /* of one fleet */
    CONFIG_MAX_STRING_BYTES = 120 << 10, /* one word or value; the kernel refuses 128K */
    CONFIG_MAX_ENV_FILES = 16,
    CONFIG_MAX_ENV_FILE_BYTES = 1 << 20,
    CONFIG_MAX_USER_BYTES = 255,
};

/* Where a fleet was written, for the checks that look at all fleets together. */
typedef struct {
    const node_t *name, *map;
} fleet_source_t;

/* A reader's context. */
typedef struct {
    config_t *config;
    arena_t *scratch; /* freed when the load ends */
    snapshot_t snapshot;
    bool is_restoring; /* the snapshot answers in place of the machine, and nothing on the machine is checked */
    char *game_user;
    fleet_source_t *sources;
    size_t unknown_references;
} loader_t;

/* host.c: the `host` section, into the config_t. */
extern const field_t host_fields[];
void host_fill_defaults(reader_t *reader, const node_t *root);

/* network.c */
extern const field_t listener_fields[], upstream_fields[], webhook_fields[];
field_reader_t read_listener;  /* listener_config_t */
field_reader_t read_receivers; /* receivers_config_t */

/* fleet.c */
field_reader_t read_fleets;
extern const char *const sdk_names[];

/* The readers below fill a fleet_spec_t, unless they say otherwise. */

/* ports.c */
field_reader_t read_port_range; /* host_spec_t */
field_reader_t read_ports;

/* capacity.c: whether all fleets fit on the host together. */
void capacity_check(reader_t *reader);

/* resources.c */
field_reader_t read_user; /* char * */
field_reader_t read_cpu;
field_reader_t read_pin;

/* environment.c: both need the ports. */
field_reader_t read_env_files;
field_reader_t read_env;
const char *environment_find(const fleet_spec_t *fleet, const char *name);

/* command.c: the folder needs the ports, and the command needs the folder and the environment too. */
field_reader_t read_workdir;
field_reader_t read_command;

typedef struct {
    fleet_spec_t *fleet;
    const char *role; /* tells the commands of a fleet apart */
    char **words;     /* the result, ending with NULL */
} command_t;
bool command_read(reader_t *reader, const field_t *field, const node_t *value, command_t *command);

/* Refuses unknown $PADDOCK_ names in `text`, which was written at `where`, and notes a use of the data folder. */
bool references_check(reader_t *reader, fleet_spec_t *fleet, const node_t *where, const char *text);

/* program.c: the absolute path of a command's first word, or NULL with a problem. */
char *program_resolve(reader_t *reader, const command_t *command, const node_t *where, const char *word);

/* Like read_path, but a path that starts with $PADDOCK_DATA_DIR is absolute already. */
char *program_join_path(reader_t *reader, const char *path);

/* `path` with $PADDOCK_FLEET filled in, or NULL if it differs from server to server and so cannot be checked. */
const char *program_fixed_path(reader_t *reader, const fleet_spec_t *fleet, const char *path);

/* probes.c: these need `sdk`, `ports`, `counters`, `persistent`, `log` and all that a command needs. */
field_reader_t read_ready, read_health, read_players, read_end_when_empty, read_tty;

/* gsdk.c: once the rest of the fleet has been read. */
bool gsdk_complete_fleet(reader_t *reader, fleet_spec_t *fleet, const node_t *map);

/* labels.c */
field_reader_t read_labels;

/* bridge.c: gives the fleet a bridge, with one more setting. `value` may hold $PADDOCK_ names. */
bool bridge_add_option(reader_t *reader, fleet_spec_t *fleet, const node_t *where, const char *name, const char *value);

/* agones.c. `timeouts` is the fleet's section, or NULL. */
void agones_fill_defaults(fleet_spec_t *fleet, const node_t *timeouts);
