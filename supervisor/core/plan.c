/* One step of one fleet towards what is wanted. A step that changes something queues the fleet for another. */
#include "core/internal.h"

#include "base/text.h"

static void drop_unused_revisions(core_t *core, fleet_t *fleet)
{
    bool dropped = false;
    list_for_each_safe (node, &fleet->revisions) {
        revision_t *revision = revision_at(node);
        if (revision != fleet->current && revision != fleet->serving && list_is_empty(&revision->servers) &&
            !revision_is_kept(core, revision)) {
            fleet_drop_revision(core, revision);
            dropped = true;
        }
    }
    if (dropped && fleet->revisions.next == fleet->revisions.previous && !fleet->saved.removed)
        note_that(core, (note_t){.type = NOTE_ROLLOUT_FINISHED, .fleet = fleet}, "only revision %u is left",
                  fleet->current->saved.number);
}

static void set_obstacle(core_t *core, fleet_t *fleet, const problem_t *obstacle)
{
    /* Room that is on its way is no obstacle. */
    const bool is_passing = fleet->lent && fleet->tally.in_state[SERVER_STOPPING];
    const bool was_blocked = fleet->obstacle[0];
    text_copy(fleet->obstacle, sizeof fleet->obstacle, is_passing ? "" : obstacle->text);
    if (fleet->obstacle[0] && !was_blocked)
        note_that(core, (note_t){NOTE_FLEET_BLOCKED, true, .fleet = fleet}, "%s", fleet->obstacle);
}

static int64_t next_deadline(const core_t *core, const fleet_t *fleet)
{
    int64_t at_ms = sooner(sooner(NEVER, fleet->look_again_ms), fleet->failure.review_at_ms);
    if (fleet->saved.hint_until_ms > core->now_ms)
        at_ms = sooner(at_ms, fleet->saved.hint_until_ms);
    if (fleet->surplus_since_ms && fleet->spec->scales)
        at_ms = sooner(at_ms, fleet->surplus_since_ms + fleet->spec->shrink_after_ms);
    list_for_each (node, &fleet->revisions)
        if (revision_at(node)->saved.kept_until_ms > core->now_ms)
            at_ms = sooner(at_ms, revision_at(node)->saved.kept_until_ms);
    return at_ms > core->now_ms ? at_ms : core->now_ms + 1;
}

void fleet_plan(core_t *core, fleet_t *fleet)
{
    if (fleet->saved.removed && !tally_active(&fleet->tally) && !tally_leaving(&fleet->tally)) {
        fleet_drop(core, fleet);
        return;
    }
    problem_t obstacle;
    obstacle.text[0] = '\0';
    fleet->look_again_ms = 0;
    fleet->wanted = fleet_compute_wanted(core, fleet);
    /* With nothing to keep serving, a revision that has not failed needs no trial. */
    if (!fleet->wanted && fleet_is_on_trial(fleet) && !fleet->saved.stalled && !fleet->failure.of_new_revision) {
        fleet->serving = NULL;
        fleet_save(core, fleet);
    }
    if (fleet_is_on_trial(fleet))
        rollout_plan_trial(core, fleet, &obstacle);
    else
        rollout_plan(core, fleet, &obstacle);
    drop_unused_revisions(core, fleet);
    set_obstacle(core, fleet, &obstacle);
    fleet_review_failure(core, fleet);
    deadlines_set(&core->deadlines, &fleet->deadline, next_deadline(core, fleet));
    EFFECT(core, show_fleet, fleet);
}

void fleet_expire(core_t *core, deadline_t *deadline)
{
    fleet_touch(core, container_of(deadline, fleet_t, deadline));
}
