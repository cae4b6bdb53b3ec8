/* A seeker has a spot in one lane for each of its regions. A lane holds one version, region and size of party, in order
 * of value and then age, so a seeker's best partners are next to where it would be in each lane of its version and
 * region. Spots that have been matched are skipped by pointers that shorten as they are followed. The work for one
 * seeker therefore depends on the size of a match and not on the length of the queue. */
#include "gate/matching.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_PASSED_OVER = 64, /* neighbours who do not accept, before a seeker is left for a later pass */
    SUM_WORDS = GATE_MAX_MATCH / 64 + 1,
    LEFT = 0,
    RIGHT = 1,
};

typedef struct {
    uint64_t lane; /* version, region, players */
    int64_t value;
    uint32_t seeker;
} spot_t;

typedef struct {
    uint64_t key;
    uint32_t begin, end;
    bool is_hopeless; /* without a rule, one that finds no match speaks for the younger ones in its lane */
} lane_t;

/* Where the look along one lane has got to. */
typedef struct {
    const lane_t *lane;
    uint32_t at[2];
    uint32_t wanted; /* more than this many could not be used */
} cursor_t;

/* Seekers who all accept each other, and the numbers of players that some of them can add to the first. */
typedef struct {
    int64_t lowest, highest, floor, ceiling; /* the values among them, and those that all of them accept */
    uint32_t room, most;
    uint64_t sums[SUM_WORDS];
    uint32_t completed_by[SUM_WORDS * 64]; /* for each sum, the seeker that first made it possible */
} pool_t;

typedef struct {
    const queue_t *queue;
    const seeker_t *seekers;
    int64_t now_ms;
    bool has_rule;
    bool *is_matched;
    spot_t *spots; /* from 1, between two that are never matched */
    uint32_t *skips[2];
    lane_t *lanes;
    uint32_t spot_count, lane_count;
    pool_t pool;
    const seeker_t *match[GATE_MAX_MATCH];
    uint32_t match_count, match_players;
} pass_t;

int64_t matching_window(const queue_t *queue, int64_t waited_ms)
{
    int64_t window = queue->rule.within + queue->rule.widen_per_second * (waited_ms > 0 ? waited_ms : 0) / 1000;
    return queue->rule.at_most && window > queue->rule.at_most ? queue->rule.at_most : window;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_ages(const void *a, const void *b)
{
    return COMPARE(((const seeker_t *)a)->since_ms, ((const seeker_t *)b)->since_ms);
}

void matching_sort(seeker_t *seekers, size_t count)
{
    if (count > 1)
        qsort(seekers, count, sizeof *seekers, compare_ages);
}

static int compare_spots(const void *first, const void *second)
{
    const spot_t *a = first, *b = second;
    if (a->lane != b->lane)
        return COMPARE(a->lane, b->lane);
    return a->value != b->value ? COMPARE(a->value, b->value) : COMPARE(a->seeker, b->seeker);
}

static uint64_t lane_key(uint32_t version, int region, uint32_t players)
{
    return (uint64_t)version << 32 | (uint64_t)region << 16 | players;
}

static int64_t value_of(const pass_t *pass, uint32_t seeker)
{
    return pass->has_rule ? pass->seekers[seeker].value : 0;
}

static uint64_t regions_of(const pass_t *pass, const seeker_t *seeker)
{
    bool fits = seeker->players >= 1 && seeker->players <= pass->queue->size && seeker->players <= GATE_MAX_PARTY;
    return fits ? seeker->regions : 0;
}

static bool lay_out(pass_t *pass, size_t count)
{
    size_t room = 2;
    for (size_t i = 0; i < count; i++)
        room += (size_t)__builtin_popcountll(regions_of(pass, &pass->seekers[i]));
    pass->is_matched = calloc(count + 1, sizeof *pass->is_matched);
    pass->spots = malloc(room * sizeof *pass->spots);
    pass->lanes = malloc(room * sizeof *pass->lanes);
    pass->skips[LEFT] = malloc(room * sizeof(uint32_t));
    pass->skips[RIGHT] = malloc(room * sizeof(uint32_t));
    if (!pass->is_matched || !pass->spots || !pass->lanes || !pass->skips[LEFT] || !pass->skips[RIGHT])
        return false;

    pass->spots[0] = pass->spots[room - 1] = (spot_t){.seeker = (uint32_t)count};
    for (uint32_t i = 0; i < count; i++) {
        const seeker_t *seeker = &pass->seekers[i];
        for (uint64_t left = regions_of(pass, seeker); left; left &= left - 1)
            pass->spots[++pass->spot_count] =
                (spot_t){lane_key(seeker->version, __builtin_ctzll(left), seeker->players), value_of(pass, i), i};
    }
    qsort(pass->spots + 1, pass->spot_count, sizeof *pass->spots, compare_spots);
    for (uint32_t at = 1; at <= pass->spot_count; at++) {
        pass->skips[LEFT][at] = at - 1;
        pass->skips[RIGHT][at] = at + 1;
        if (pass->spots[at].lane != pass->spots[at - 1].lane)
            pass->lanes[pass->lane_count++] = (lane_t){.key = pass->spots[at].lane, .begin = at};
        pass->lanes[pass->lane_count - 1].end = at + 1;
    }
    return true;
}

/* The first spot from `at` on, in that direction, whose seeker is still waiting. */
static uint32_t skip_matched(pass_t *pass, uint32_t at, int side)
{
    uint32_t *skips = pass->skips[side], found = at;
    while (pass->is_matched[pass->spots[found].seeker])
        found = skips[found];
    while (at != found) {
        uint32_t next = skips[at];
        skips[at] = found;
        at = next;
    }
    return found;
}

/* The first lane whose key is not below `key`. */
static lane_t *find_lane(const pass_t *pass, uint64_t key)
{
    uint32_t low = 0, high = pass->lane_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (pass->lanes[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return &pass->lanes[low];
}

static cursor_t open_lane(pass_t *pass, const lane_t *lane, int64_t value, uint32_t wanted)
{
    uint32_t at = lane->begin;
    for (uint32_t left = lane->end - at; left > 0;) {
        uint32_t half = left / 2;
        at += pass->spots[at + half].value < value ? left - half : 0;
        left = half;
    }
    return (cursor_t){lane, {skip_matched(pass, at - 1, LEFT), skip_matched(pass, at, RIGHT)}, wanted};
}

/* The next best partner for `value` in any lane, or NULL. */
static const spot_t *take_nearest(pass_t *pass, cursor_t *cursors, size_t count, int64_t value, cursor_t **from)
{
    const spot_t *best = NULL;
    int64_t best_distance = 0;
    int best_side = LEFT;
    for (cursor_t *cursor = cursors; cursor < cursors + count; cursor++) {
        for (int side = LEFT; side <= RIGHT && cursor->wanted; side++) {
            uint32_t at = cursor->at[side];
            const spot_t *spot = &pass->spots[at];
            if (at < cursor->lane->begin || at >= cursor->lane->end || spot->value < pass->pool.floor ||
                spot->value > pass->pool.ceiling)
                continue;
            int64_t distance = llabs(spot->value - value);
            if (!best || distance < best_distance || (distance == best_distance && spot->seeker < best->seeker)) {
                best = spot;
                best_distance = distance;
                best_side = side;
                *from = cursor;
            }
        }
    }
    if (best) {
        uint32_t *at = &(*from)->at[best_side];
        *at = skip_matched(pass, best_side == LEFT ? *at - 1 : *at + 1, best_side);
    }
    return best;
}

/* For a seeker whom the pool accepts: false if it does not accept all of them. */
static bool admit(pass_t *pass, uint32_t seeker)
{
    pool_t *pool = &pass->pool;
    int64_t value = value_of(pass, seeker);
    int64_t window = pass->has_rule ? matching_window(pass->queue, pass->now_ms - pass->seekers[seeker].since_ms) : 0;
    if (value - window > pool->lowest || value + window < pool->highest)
        return false;
    pool->lowest = value < pool->lowest ? value : pool->lowest;
    pool->highest = value > pool->highest ? value : pool->highest;
    pool->floor = value - window > pool->floor ? value - window : pool->floor;
    pool->ceiling = value + window < pool->ceiling ? value + window : pool->ceiling;
    return true;
}

/* Parties cannot be split, so filling a match is a subset sum: each sum so far can now grow by `players`. */
static void add_sums(pool_t *pool, uint32_t seeker, uint32_t players)
{
    for (uint32_t word = pool->room / 64 + 1; word-- > 0;) {
        uint64_t shifted = players < 64 ? pool->sums[word] << players : 0;
        if (word > 0)
            shifted |= pool->sums[word - 1] >> (64 - players);
        for (uint64_t fresh = shifted & ~pool->sums[word]; fresh; fresh &= fresh - 1) {
            uint32_t sum = word * 64 + (uint32_t)__builtin_ctzll(fresh);
            pool->completed_by[sum] = seeker;
            if (sum <= pool->room && sum > pool->most)
                pool->most = sum;
        }
        pool->sums[word] |= shifted;
    }
}

static void fill_pool(pass_t *pass, uint32_t first, int region)
{
    const seeker_t *seeker = &pass->seekers[first];
    pool_t *pool = &pass->pool;
    int64_t value = value_of(pass, first);
    pool->lowest = pool->highest = value;
    pool->floor = INT64_MIN;
    pool->ceiling = INT64_MAX;
    pool->room = pass->queue->size - seeker->players;
    pool->most = 0;
    memset(pool->sums, 0, sizeof pool->sums);
    pool->sums[0] = 1;
    admit(pass, first);

    cursor_t cursors[GATE_MAX_PARTY], *from = NULL;
    size_t count = 0;
    const lane_t *lane = find_lane(pass, lane_key(seeker->version, region, 1));
    for (; lane < pass->lanes + pass->lane_count && lane->key <= lane_key(seeker->version, region, pool->room); lane++)
        cursors[count++] = open_lane(pass, lane, value, pool->room / (uint16_t)lane->key);

    for (int passed_over = 0; pool->most < pool->room && passed_over < MAX_PASSED_OVER;) {
        const spot_t *spot = take_nearest(pass, cursors, count, value, &from);
        if (!spot)
            break;
        if (spot->seeker == first || !admit(pass, spot->seeker)) {
            passed_over++;
            continue;
        }
        from->wanted--;
        add_sums(pool, spot->seeker, (uint16_t)spot->lane);
    }
}

static void keep_match(pass_t *pass, const seeker_t *first)
{
    pass->match[0] = first;
    pass->match_count = 1;
    pass->match_players = first->players + pass->pool.most;
    for (uint32_t sum = pass->pool.most; sum > 0;) {
        const seeker_t *seeker = &pass->seekers[pass->pool.completed_by[sum]];
        pass->match[pass->match_count++] = seeker;
        sum -= seeker->players;
    }
}

/* Leaves the fullest match that any of the seeker's regions offers in `pass`. */
static bool find_match(pass_t *pass, uint32_t first)
{
    const queue_t *queue = pass->queue;
    const seeker_t *seeker = &pass->seekers[first];
    bool is_relaxed = queue->min_size && pass->now_ms - seeker->since_ms >= queue->relax_after_ms;
    uint32_t needed = is_relaxed ? queue->min_size : queue->size;
    pass->match_players = 0;
    for (uint64_t left = regions_of(pass, seeker); left && pass->match_players < queue->size; left &= left - 1) {
        int region = __builtin_ctzll(left);
        lane_t *own = find_lane(pass, lane_key(seeker->version, region, seeker->players));
        if (own->is_hopeless)
            continue;
        fill_pool(pass, first, region);
        uint32_t players = seeker->players + pass->pool.most;
        if (players < needed)
            own->is_hopeless = !pass->has_rule;
        else if (players > pass->match_players)
            keep_match(pass, seeker);
    }
    return pass->match_players > 0;
}

static void take_match(pass_t *pass)
{
    for (uint32_t i = 0; i < pass->match_count; i++) {
        const seeker_t *seeker = pass->match[i];
        pass->is_matched[seeker - pass->seekers] = true;
        if (seeker < pass->match[0]) {
            pass->match[i] = pass->match[0];
            pass->match[0] = seeker;
        }
    }
}

int matching_pass(const queue_t *queue, const seeker_t *seekers, size_t count, int64_t now_ms, matching_found_t *found,
                  void *context)
{
    pass_t pass = {.queue = queue, .seekers = seekers, .now_ms = now_ms, .has_rule = queue->rule.attribute[0]};
    bool is_laid_out = lay_out(&pass, count);
    for (uint32_t i = 0; is_laid_out && i < count; i++) {
        if (pass.is_matched[i] || !find_match(&pass, i))
            continue;
        take_match(&pass);
        if (!found(context, pass.match, pass.match_count))
            break;
    }
    free(pass.is_matched);
    free(pass.spots);
    free(pass.lanes);
    free(pass.skips[LEFT]);
    free(pass.skips[RIGHT]);
    return is_laid_out ? 0 : -1;
}
