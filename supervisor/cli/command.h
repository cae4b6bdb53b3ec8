/* A subcommand of `paddock`, and what it is called with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_SUPERVISOR = 3,
};

enum {
    INVOCATION_MAX_PLAYERS = 1000 /* the most seats that a match can have */
};

/* In the order that help lists them. */
typedef enum {
    OPTION_CONFIG,
    OPTION_VERBOSE,
    OPTION_BINARY,
    OPTION_KEY,
    OPTION_CONTEXT,
    OPTION_GAME_VERSION,
    OPTION_WAIT_FOR_SLOT,
    OPTION_PLAYER,
    OPTION_BACKFILL,
    OPTION_HOST,
    OPTION_NOW,
    OPTION_DEADLINE,
    OPTION_WAIT,
    OPTION_TIMEOUT,
    OPTION_FOLLOW,
    OPTION_LINES,
    OPTION_RAW,
    OPTION_BRIEF,
    OPTION_USAGE,
    OPTION_EVERY,
    OPTION_JSON,
    OPTION_DIR,
    OPTION_HELP,
    OPTION_COUNT,
} option_t;

#define TAKES(name) (1U << OPTION_##name)

typedef struct command command_t;

typedef struct {
    const command_t *command;
    const char *options[OPTION_COUNT];           /* NULL when absent; "" for a switch */
    const char *players[INVOCATION_MAX_PLAYERS]; /* each --player */
    int player_count;
    char **operands;
    int operand_count;
    char **argv; /* as the program got it */
} invocation_t;

struct command {
    const char *name;
    const char *synopsis; /* what follows the name */
    const char *summary;  /* NULL keeps it out of the list of commands */
    const char *details;
    unsigned options, required; /* TAKES; every command also takes --dir and --help */
    int min_operands, max_operands;
    int (*run)(const invocation_t *invocation); /* returns the exit status */
};

extern const command_t command_run, command_check, command_probe, command_after_exit;
extern const command_t command_status, command_events, command_logs, command_top, command_doctor;
extern const command_t command_allocate, command_release;
extern const command_t command_reload, command_upgrade, command_console;
extern const command_t command_stop, command_start, command_restart, command_drain, command_undrain;
