/* One pass: from stored searches and the hosts' room to the core's seekers, and from its matches to errands. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/fields.h"
#include "gate/hosts.h"
#include "gate/matching.h"
#include "gate/matchmaker.h"
#include "gate/search_records.h"
#include "gate/seating.h"
#include "http/json.h"

enum {
    MAX_REGIONS = 64,
    MAX_VERSIONS = 32, /* that hosts run at once */
    MAX_MATCHES = 512, /* in one pass */
};

/* What the hosts have for one version. It is a hint, which only keeps hopeless matches from being formed. */
typedef struct {
    const char *version;
    uint64_t regions;
    int64_t slots, open_seats;
} supply_t;

typedef struct {
    gate_t *gate;
    const queue_t *queue;
    int64_t now_ms;
    json_t *regions;
    supply_t supplies[MAX_VERSIONS];
    size_t supply_count, matches;
} forming_t;

typedef struct {
    gate_t *gate;
    json_t *errand;
} proposal_t;

static int64_t slots_of(room_t room)
{
    return (int64_t)room.free_slots + room.starting + room.can_start;
}

/* NULL if that version cannot be played now. */
static supply_t *supply_for(forming_t *forming, const char *version)
{
    for (supply_t *supply = forming->supplies; supply < forming->supplies + forming->supply_count; supply++)
        if (text_equal(supply->version, version))
            return supply;
    const char *fleet = forming->queue->fleet;
    json_t *refusal = seating_check_version(forming->gate, fleet, version);
    room_t room = refusal ? (room_t){0} : hosts_room(forming->gate, fleet, version, NULL);
    json_decref(refusal);
    if (!room.hosts || forming->supply_count == MAX_VERSIONS)
        return NULL;
    supply_t *supply = &forming->supplies[forming->supply_count++];
    *supply = (supply_t){version, 0, slots_of(room), room.open_seats};
    for (size_t i = 0; i < json_array_size(forming->regions) && i < MAX_REGIONS; i++)
        if (slots_of(hosts_room(forming->gate, fleet, version, json_string_value(json_array_get(forming->regions, i)))))
            supply->regions |= UINT64_C(1) << i;
    return supply;
}

static uint64_t regions_for(const forming_t *forming, const supply_t *supply, const json_t *players)
{
    if (!forming->queue->max_latency_ms)
        return 1;
    uint64_t regions = supply->regions;
    for (size_t i = 0; i < json_array_size(players); i++) {
        const json_t *latency = json_object_get(json_array_get(players, i), "latency");
        for (uint64_t left = regions; left; left &= left - 1) {
            size_t bit = (size_t)__builtin_ctzll(left);
            const json_t *ms = json_object_get(latency, json_string_value(json_array_get(forming->regions, bit)));
            if (!json_is_number(ms) || json_number_value(ms) > forming->queue->max_latency_ms)
                regions &= ~(UINT64_C(1) << bit);
        }
    }
    return regions;
}

static void on_proposed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    proposal_t *proposal = context;
    if (result == STORE_DONE)
        errands_carry(proposal->gate, proposal->errand);
    json_decref(proposal->errand);
    free(proposal);
}

/* Takes over `players`. */
static json_t *request_for(const forming_t *forming, const supply_t *supply, const char *mode, json_t *players)
{
    const queue_t *queue = forming->queue;
    json_t *request = JSON_OBJECT_OF({"fleet", json_string(queue->fleet)}, {"version", json_string(supply->version)},
                                     {"players", players}, {"mode", json_string(mode)},
                                     {"context", json_sprintf("{\"queue\":\"%s\"}", queue->name)});
    return queue->max_latency_ms ? JSON_EXTEND(request, {"max_latency_ms", json_integer(queue->max_latency_ms)})
                                 : request;
}

static void propose(forming_t *forming, const seeker_t *const *match, size_t count, const char *mode)
{
    proposal_t *proposal = malloc(sizeof *proposal);
    if (!proposal)
        return;
    batch_t batch = {0};
    json_t *searches = json_array(), *players = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *search = json_array_get(match[i]->owner, 0);
        search_unshelve(&batch, search, (uint64_t)json_integer_value(json_array_get(match[i]->owner, 1)));
        search_tell_players(&batch, search, SEARCH_MATCHED, NULL);
        if (json_array_append(searches, search) < 0 ||
            json_array_extend(players, json_object_get(search, "players")) < 0)
            batch.has_failed = true;
    }
    json_t *request = request_for(forming, &forming->supplies[match[0]->version], mode, players);
    *proposal = (proposal_t){forming->gate, errands_add(&batch, &match_errand, request, searches)};
    batch_commit(&batch, forming->gate, on_proposed, proposal);
    forming->matches++;
}

static bool on_match(void *context, const seeker_t *const *match, size_t count)
{
    forming_t *forming = context;
    if (forming->supplies[match[0]->version].slots-- > 0)
        propose(forming, match, count, "new");
    return forming->matches < MAX_MATCHES;
}

/* A running match has no value to hold a rule against, so a queue with one gives the rule its chance first. */
static bool may_backfill(const forming_t *forming, const seeker_t *seeker)
{
    const queue_t *queue = forming->queue;
    return queue->backfill && forming->matches < MAX_MATCHES / 2 &&
           forming->supplies[seeker->version].open_seats >= seeker->players &&
           integer_in(json_array_get(seeker->owner, 0), "no_backfill_until") <= forming->now_ms &&
           (!queue->rule.attribute[0] || forming->now_ms - seeker->since_ms >= queue->relax_after_ms);
}

static size_t gather(forming_t *forming, json_t *waiting, seeker_t *seekers)
{
    size_t index, count = 0;
    json_t *pair;
    json_array_foreach (waiting, index, pair) {
        const json_t *search = json_array_get(pair, 0), *players = json_object_get(search, "players");
        if (integer_in(search, "until") <= forming->now_ms || integer_in(search, "rests_until") > forming->now_ms)
            continue;
        const supply_t *supply = supply_for(forming, text_in(search, "version"));
        if (supply)
            seekers[count++] = (seeker_t){.since_ms = integer_in(search, "since"),
                                          .value = integer_in(search, "value"),
                                          .regions = regions_for(forming, supply, players),
                                          .version = (uint32_t)(supply - forming->supplies),
                                          .players = (uint32_t)json_array_size(players),
                                          .owner = pair};
    }
    return count;
}

size_t matchmaker_form(gate_t *gate, const queue_t *queue, json_t *waiting)
{
    seeker_t *seekers = calloc(json_array_size(waiting) + 1, sizeof *seekers);
    if (!seekers)
        return 0;
    forming_t forming = {.gate = gate, .queue = queue, .now_ms = clock_unix_ms()};
    forming.regions = queue->max_latency_ms ? hosts_regions(gate) : NULL;
    size_t count = gather(&forming, waiting, seekers);
    matching_sort(seekers, count);
    for (seeker_t *seeker = seekers; seeker < seekers + count; seeker++) {
        if (!may_backfill(&forming, seeker))
            continue;
        forming.supplies[seeker->version].open_seats -= seeker->players;
        propose(&forming, (const seeker_t *[]){seeker}, 1, "open");
        seeker->regions = 0;
    }
    matching_pass(queue, seekers, count, forming.now_ms, on_match, &forming);
    json_decref(forming.regions);
    free(seekers);
    return forming.matches;
}
