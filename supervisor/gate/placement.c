#include "gate/placement.h"

#include <string.h>

/* Each term outweighs all those after it. */
enum {
    OVERDRAWN_POINTS = -100 * 1000 * 1000, /* its room may have gone since the report, which only the host knows */
    LATENCY_STEP_POINTS = -10000,
    JOIN_POINTS = 5000,
    MAX_FILL_POINTS = 4000,

    LATENCY_STEP_MS = 25,
    UNMEASURED_MS = PLACEMENT_MAX_LATENCY_MS + LATENCY_STEP_MS,
};

static int32_t at_most(int64_t number, int32_t limit)
{
    return number < limit ? (int32_t)number : limit;
}

static int32_t latency_to(const offer_t *offer, const wish_t *wish)
{
    for (uint32_t i = 0; i < wish->region_count; i++)
        if (strcmp(wish->worst[i].region, offer->region) == 0)
            return wish->worst[i].ms;
    return wish->has_latency || wish->max_latency_ms ? UNMEASURED_MS : 0;
}

/* Players go to the fullest match, and new matches to the emptiest host. */
static bool find_room(const offer_t *offer, const wish_t *wish, judgement_t *judgement)
{
    const bool may_join = wish->mode != WISH_NEW, may_start = wish->mode != WISH_OPEN;
    const bool had_opening = offer->largest_opening >= wish->party;
    const int32_t slots_left = offer->free_slots - offer->slots_taken;
    if (may_join && (had_opening || offer->slots_taken) && offer->open_seats - offer->seats_taken >= wish->party) {
        judgement->joins = true;
        judgement->party = JOIN_POINTS;
        judgement->fill = offer->fullest_percent;
    } else if (may_start && slots_left > 0) {
        judgement->fill = at_most(slots_left, MAX_FILL_POINTS);
    } else if ((may_join && had_opening) || (may_start && offer->free_slots)) {
        judgement->joins = !may_start || !offer->free_slots;
        judgement->fill = OVERDRAWN_POINTS;
    } else {
        return false;
    }
    return true;
}

static int32_t slots_awaited(const offer_t *offer, int32_t more_seats)
{
    const int32_t seats = offer->seats ? offer->seats : 1;
    return (offer->seats_awaited + more_seats + seats - 1) / seats;
}

static int32_t seats_wanted(const offer_t *offer, const wish_t *wish)
{
    if (!offer->seats)
        return 1;
    return wish->mode == WISH_NEW ? offer->seats : wish->party;
}

/* Parties wait together for a server that is coming anyway, before another host starts one. */
static bool find_growth(const offer_t *offer, const wish_t *wish, judgement_t *judgement)
{
    if (wish->mode == WISH_OPEN || !(offer->starting || offer->can_start))
        return false;
    const int32_t needed = slots_awaited(offer, seats_wanted(offer, wish));
    const int64_t coming = (int64_t)offer->starting * offer->slots;
    const int64_t spare = coming + (int64_t)offer->can_start * offer->slots - needed;
    if (needed <= coming || needed == slots_awaited(offer, 0))
        judgement->party = JOIN_POINTS;
    judgement->fill = spare < 0 ? OVERDRAWN_POINTS : at_most(spare, MAX_FILL_POINTS);
    return true;
}

judgement_t placement_judge(const offer_t *offer, const wish_t *wish)
{
    if (strcmp(offer->version, wish->version) != 0)
        return (judgement_t){.verdict = VERDICT_OTHER_VERSION};
    const int32_t ms = latency_to(offer, wish);
    if (wish->max_latency_ms && ms > wish->max_latency_ms)
        return (judgement_t){.verdict = VERDICT_TOO_FAR};
    if (offer->seats && wish->party > offer->seats)
        return (judgement_t){.verdict = VERDICT_PARTY_TOO_LARGE};
    judgement_t judgement = {.verdict = VERDICT_FULL, .latency = ms / LATENCY_STEP_MS * LATENCY_STEP_POINTS};
    if (offer->refused != wish->number && find_room(offer, wish, &judgement))
        judgement.verdict = VERDICT_ROOM;
    else if (find_growth(offer, wish, &judgement))
        judgement.verdict = VERDICT_CAN_GROW;
    return judgement;
}

int32_t placement_score(const judgement_t *judgement)
{
    return judgement->party + judgement->latency + judgement->fill;
}

const char *placement_verdict_name(verdict_t verdict)
{
    static const char *const names[] = {
        [VERDICT_NO_HOST] = "no_hosts", [VERDICT_OTHER_VERSION] = "other_version",
        [VERDICT_TOO_FAR] = "too_far",  [VERDICT_PARTY_TOO_LARGE] = "party_too_large",
        [VERDICT_FULL] = "full",        [VERDICT_CAN_GROW] = "can_grow",
        [VERDICT_ROOM] = "room",
    };
    return names[verdict];
}

static bool is_better(const judgement_t *a, const judgement_t *b)
{
    return a->verdict != b->verdict ? a->verdict > b->verdict : placement_score(a) > placement_score(b);
}

choice_t placement_choose(const list_t *offers, const wish_t *wish)
{
    choice_t best = {0};
    if (!offers)
        return best;
    list_for_each (node, offers) {
        offer_t *offer = container_of(node, offer_t, in_fleet);
        const judgement_t judgement = placement_judge(offer, wish);
        if (is_better(&judgement, &best.judgement))
            best = (choice_t){offer, judgement};
    }
    return best;
}

void placement_take(const choice_t *choice, const wish_t *wish)
{
    offer_t *offer = choice->offer;
    if (choice->judgement.fill == OVERDRAWN_POINTS)
        return;
    offer->slots_taken += !choice->judgement.joins;
    if (choice->judgement.joins)
        offer->seats_taken += wish->party;
    else if (wish->mode == WISH_ANY && offer->seats)
        offer->seats_taken -= offer->seats - wish->party;
}

int32_t placement_await(offer_t *offer, const wish_t *wish)
{
    offer->seats_awaited += seats_wanted(offer, wish);
    return slots_awaited(offer, 0);
}
