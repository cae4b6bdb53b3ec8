/* The $PADDOCK_ names: what a server is told about itself, and where a text refers to them. */
#pragma once

#include "config/launch.h"

#include <stddef.h>

enum {
    VARIABLE_NAME_SIZE = sizeof "PADDOCK_PORT_" + SPEC_NAME_SIZE,
    VARIABLES_MAX = 8 + SPEC_MAX_PORTS,
};

typedef struct {
    char name[VARIABLE_NAME_SIZE];
    const char *text; /* NULL for a number */
    char digits[12];
} variable_t;

typedef struct {
    size_t count;
    variable_t items[VARIABLES_MAX];
} variables_t;

/* `$PADDOCK_X` or `${PADDOCK_X}` in a text. */
typedef struct {
    const char *start, *end;
    const char *name; /* not terminated */
    size_t name_length;
    bool lacks_brace;
} reference_t;

void variables_collect(variables_t *variables, const fleet_spec_t *fleet, const launch_facts_t *facts);

/* Every name that this fleet's servers can be given, with stand-in values. */
void variables_collect_names(variables_t *variables, const fleet_spec_t *fleet);

const char *variable_value(const variable_t *variable);
const variable_t *variables_find(const variables_t *variables, const char *name, size_t length);

/* PADDOCK_PORT_WEB_ADMIN for the port `web-admin`. */
void variable_name_port(char name[VARIABLE_NAME_SIZE], const char *port);

/* The first reference in `text`; false if there is none. */
bool reference_find(const char *text, reference_t *reference);
bool reference_is(const reference_t *reference, const char *name);

/* NULL for an unknown name or a missing brace. */
const variable_t *variables_resolve(const variables_t *variables, const reference_t *reference);

/* Writes `text` with the known names filled in, terminated, and returns its length. A NULL `target` only measures. */
size_t variables_expand(const variables_t *variables, const char *text, char *target);
