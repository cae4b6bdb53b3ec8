/* Shorthand for tests that tell one story, about the fleet "arena" in a world with no faults. */
#pragma once

#include "world.h"

#define scenario(test) cmocka_unit_test_setup_teardown(test, scenario_set_up, scenario_tear_down)

extern world_t stage;
extern fleet_spec_t *const arena; /* in the file: edit it, then launch or reload */

int scenario_set_up(void **state);
int scenario_tear_down(void **state);

/* Starts the supervisor with this many servers, and waits until they have proved themselves. */
void launch(uint32_t count);
void run(int64_t duration_ms);
void reload(void);
void roll_out(const char *version);
void command(command_kind_t kind, const char *target);

/* Kills the supervisor and starts another. */
void restart_supervisor(void);

/* The game that is given the match, or NULL. */
game_t *allocate(void);

game_t *game_at(uint32_t index);

/* Processes that have not been told to stop, of one version or with NULL of any. */
uint32_t running(const char *version);
bool has_problem(void);
