/* Each seed is a run of faults, then a healed world that must converge, then a stop that must leave nothing.
 *
 *   PADDOCK_SIM=FIRST[,COUNT]   the seeds to run
 *   PADDOCK_SIM_TRACE=1         print all that happens
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "chaos.h"
#include "heap.h"

enum {
    DEFAULT_SEEDS = 1500,
    MOST_ACTIONS = 600,
    CONVERGE_WITHIN_MS = 400 * SECOND, /* above the longest back-off */
};

static uint32_t wanted_when_idle(const fleet_spec_t *spec)
{
    if (!spec->scales)
        return spec->max;
    const uint32_t servers = spec->standby.percent ? 1 : (spec->standby.value + spec->slots - 1) / spec->slots;
    return servers < spec->max ? servers : spec->max;
}

static void spare_the_supervisor(world_t *world)
{
    world->effects_until_crash = 0;
    heap_fail_at(0);
}

/* Half of the hosts end with no room to spare, which a roll-out must cope with. */
static void heal_configuration(world_t *world)
{
    trace(world, "the admin mends the configuration");
    spare_the_supervisor(world);
    if (world->host_is_stopping)
        supervisor_kill(world);
    if (!world->core)
        supervisor_start(world);
    config_t *file = &world->file;
    uint32_t servers = 0;
    for (fleet_spec_t *spec = file->fleets; spec < file->fleets + file->fleet_count; spec++) {
        if (spec->version[0] != 'v')
            set_version(spec, "v1");
        spec->max_age_ms = 0;
        servers += wanted_when_idle(spec);
    }
    file->host.max_servers = chance(world, 50) ? servers : 0;
    chaos_give_every_port(&file->host);
    while (!supervisor_reload(world))
        require(world, world->faults.failed_saves, "a sound configuration is refused");
    supervisor_command(world, NULL, (command_t){.kind = COMMAND_UNDRAIN});
    for (uint32_t i = 0; i < file->fleet_count; i++) {
        supervisor_command(world, file->fleets[i].name, (command_t){.kind = COMMAND_START});
        supervisor_command(world, file->fleets[i].name, (command_t){.kind = COMMAND_UNDRAIN});
    }
}

/* Matches end and players leave. A game that hangs is still for the core to find. */
static void finish_playing(world_t *world)
{
    for_each_game(game, world)
    {
        game->players = 0;
        if (game->has_scribbled || (game->hangs && !game->server->beat))
            game_exit(world, game, EXIT_CAUSE_CRASHED);
        if (game->hangs)
            continue;
        if (game_count_slots(game, SLOT_RESERVED) && !game->requests.reserve_until_ms)
            game_ready(game);
        for (uint32_t slot = 0; slot < game->spec.slots; slot++)
            game_end_match(game, slot);
    }
}

/* A trial that began before the healing can still fail. */
static void retry_stalled_rollouts(world_t *world)
{
    for (size_t i = 0; i < MAX_FLEETS; i++)
        if (world->saved_fleets[i].record.stalled)
            supervisor_reload(world);
}

static bool is_settled(const game_t *game, const fleet_spec_t *spec)
{
    return spec_same_revision(&game->spec, spec) && game->server->state == SERVER_READY && !game->hangs &&
           (spec->persistent ? game->record.index < spec->max : game_count_slots(game, SLOT_FREE) == spec->slots);
}

/* The name of what has not converged, or NULL. */
static const char *find_laggard(world_t *world)
{
    const config_t *file = &world->file;
    uint32_t wanted = 0;
    for (const fleet_spec_t *spec = file->fleets; spec < file->fleets + file->fleet_count; spec++) {
        uint32_t count = 0;
        for_each_game(game, world)
        {
            if (game_is_of(game, spec->name) && !is_settled(game, spec))
                return game->id;
            count += game_is_of(game, spec->name);
        }
        char problem[512];
        core_describe_problem(core_find_fleet(world->core, spec->name), problem, sizeof problem);
        if (count != wanted_when_idle(spec) || *problem)
            return spec->name;
        wanted += count;
    }
    if (world->core->processes != wanted || world->core->fleets_by_name.count != file->fleet_count)
        return "a removed fleet";
    if (ledger_count_revisions(world) != file->fleet_count)
        return "an old revision";
    return world->core->lent ? "a lent place" : NULL;
}

static void converge(world_t *world)
{
    trace(world, "the world heals");
    world->faults = (faults_t){0};
    spare_the_supervisor(world);
    if (!world->core)
        supervisor_start(world);
    const int64_t limit_ms = world->now_ms + CONVERGE_WITHIN_MS;
    const char *laggard = NULL;
    do {
        require(world, world->now_ms < limit_ms, "%s does not converge", laggard);
        finish_playing(world);
        retry_stalled_rollouts(world);
        world_run(world, SECOND);
    } while ((laggard = find_laggard(world)));

    const uint32_t launches = world->launches;
    world_run(world, 6 * SECOND);
    require(world, launches == world->launches && !find_laggard(world), "the host does not stay settled");
}

static bool old_servers_are_whole(world_t *world, const config_t *sound)
{
    bool whole = true;
    for (const fleet_spec_t *spec = sound->fleets; spec < sound->fleets + sound->fleet_count; spec++) {
        uint32_t count = 0;
        for_each_game(game, world) count += game_is_of(game, spec->name) && is_settled(game, spec);
        require(world, count + 1 >= wanted_when_idle(spec), "a broken revision leaves %s %u servers", spec->name,
                count);
        whole &= count >= wanted_when_idle(spec);
    }
    return whole;
}

/* Whatever the shape of a fleet, a broken revision costs it one server, and only for one trial. */
static void roll_out_and_revert_broken_revisions(world_t *world)
{
    static const char *const versions[] = {"crashes", "never-ready", "missing"};
    const config_t sound = world->file;
    const uint32_t stopped = world->exits[EXIT_CAUSE_STOPPED];
    for (fleet_spec_t *spec = world->file.fleets; spec < world->file.fleets + sound.fleet_count; spec++)
        set_version(spec, versions[spec->sdk == SDK_NONE ? 2 : below(world, 3)]); /* without an SDK, running is ready */
    supervisor_reload(world);
    const int64_t began_ms = world->now_ms;
    while (!old_servers_are_whole(world, &sound) || world->now_ms < began_ms + 25 * SECOND) {
        require(world, world->now_ms < began_ms + CONVERGE_WITHIN_MS, "a lent place is not given back");
        world_run(world, SECOND);
    }
    require(world, world->exits[EXIT_CAUSE_STOPPED] - stopped <= sound.fleet_count, "a place is lent again and again");
    world->file = sound;
    supervisor_reload(world);
    converge(world);
}

static void stop_the_host(world_t *world)
{
    allocation_t *allocation = NULL;
    for (uint32_t i = 0; i < world->file.fleet_count; i++)
        supervisor_allocate(world, world->file.fleets[i].name, NULL, &allocation);
    supervisor_command(world, NULL, (command_t){.kind = COMMAND_STOP});
    const int64_t limit_ms = world->now_ms + world->file.host.drain_timeout_ms + 15 * SECOND;
    while (!core_has_stopped(world->core) && world->now_ms < limit_ms)
        world_run(world, SECOND);
    audit_nothing_is_left(world);
}

static void suffer(world_t *world, void (*act)(world_t *world), uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!supervisor_survives(world, act) || !world->core)
            continue;
        audit(world);
        if (core_has_stopped(world->core))
            audit_nothing_is_left(world);
    }
}

/* A reload tries everything afresh and could hide a fleet that is stuck, so faults go on after the last one. */
static void run_seed(world_t *world, uint64_t seed)
{
    world_begin(world, seed);
    world->file.host.drain_timeout_ms = 5 * SECOND;
    chaos_begin(world);
    suffer(world, chaos_act, below(world, MOST_ACTIONS));
    heal_configuration(world);
    suffer(world, chaos_act_without_admin, below(world, MOST_ACTIONS / 4));
    converge(world);
    if (chance(world, 50))
        roll_out_and_revert_broken_revisions(world);
    stop_the_host(world);
    world_end(world);
}

static void the_promises_hold_for_every_seed(void **state)
{
    (void)state;
    static world_t world;
    uint64_t first = 1, count = DEFAULT_SEEDS;
    const char *choice = getenv("PADDOCK_SIM");
    if (choice) {
        char *rest = NULL;
        first = strtoull(choice, &rest, 10);
        count = *rest == ',' ? strtoull(rest + 1, &rest, 10) : 1;
        if (rest == choice || *rest || !count)
            fail_msg("PADDOCK_SIM is FIRST or FIRST,COUNT, not '%s'", choice);
    }
    uint64_t notes[NOTE_TYPE_COUNT] = {0}, crashes = 0, admissions = 0, backfills = 0, withdrawals = 0;
    for (uint64_t i = 0; i < count; i++) {
        run_seed(&world, first + i);
        crashes += world.crashes;
        admissions += world.admissions;
        backfills += world.backfills;
        withdrawals += world.withdrawals;
        for (int type = 0; type < NOTE_TYPE_COUNT; type++)
            notes[type] += world.notes[type];
    }
    print_message("%" PRIu64 " seeds, %" PRIu64 " crashes of the supervisor\n", count, crashes);
    print_message("%" PRIu64 " admissions, %" PRIu64 " backfills, %" PRIu64 " withdrawals\n", admissions, backfills,
                  withdrawals);
    assert_true(count < DEFAULT_SEEDS || (admissions && backfills && withdrawals));
    for (int type = 0; type < NOTE_TYPE_COUNT; type++) {
        print_message("%10" PRIu64 " %s\n", notes[type], note_type_name((note_type_t)type));
        assert_true(count < DEFAULT_SEEDS || notes[type] > 0); /* or the runs have stopped reaching it */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_promises_hold_for_every_seed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
