#include "scenario.h"

#include <string.h>

world_t stage;
fleet_spec_t *const arena = &stage.file.fleets[0];

int scenario_set_up(void **state)
{
    (void)state;
    world_begin(&stage, 0);
    stage.file.fleet_count = 1;
    *arena = plain_fleet("arena", 0);
    return 0;
}

int scenario_tear_down(void **state)
{
    (void)state;
    world_end(&stage);
    return 0;
}

void launch(uint32_t count)
{
    arena->max = count;
    supervisor_start(&stage);
    run(2 * SECOND);
}

void run(int64_t duration_ms)
{
    world_run(&stage, duration_ms);
}

void reload(void)
{
    assert_true(supervisor_reload(&stage));
    audit(&stage);
}

void roll_out(const char *version)
{
    set_version(arena, version);
    reload();
}

void command(command_kind_t kind, const char *target)
{
    assert_true(supervisor_command(&stage, target, (command_t){.kind = kind}));
    audit(&stage);
}

void restart_supervisor(void)
{
    supervisor_kill(&stage);
    supervisor_start(&stage);
    audit(&stage);
}

game_t *allocate(void)
{
    allocation_t *allocation = NULL;
    if (supervisor_allocate(&stage, arena->name, NULL, &allocation) != ALLOCATE_DONE)
        return NULL;
    return allocation->server->attachment.data;
}

game_t *game_at(uint32_t index)
{
    for_each_game(game, &stage) if (game_is_of(game, arena->name) && game->record.index == index) return game;
    return NULL;
}

uint32_t running(const char *version)
{
    uint32_t count = 0;
    for_each_game(game, &stage) count +=
        game_is_of(game, arena->name) && !game->is_stopping && (!version || strcmp(game->spec.version, version) == 0);
    return count;
}

bool has_problem(void)
{
    char text[512];
    core_describe_problem(core_find_fleet(stage.core, arena->name), text, sizeof text);
    return *text;
}
