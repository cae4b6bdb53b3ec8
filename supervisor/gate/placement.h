/* Which host to ask for a party's seats. Pure: it sees only what hosts have reported, and what was taken since. */
#pragma once

#include "base/list.h"
#include "gate/config.h"

enum {
    PLACEMENT_MAX_REGIONS = 32,
    PLACEMENT_MAX_LATENCY_MS = 60000,
};

/* What one host has of one version of a fleet. */
typedef struct {
    list_t in_fleet;
    char version[GATE_VERSION_SIZE], region[GATE_REGION_SIZE];
    int32_t slots, seats; /* of one server, and of one match */
    int32_t free_slots, starting, can_start;
    int32_t open_seats, largest_opening, fullest_percent; /* of the matches that take newcomers */

    int32_t slots_taken, seats_taken; /* since the report; a new match gives seats, so the latter can be negative */
    int32_t seats_awaited;            /* by parties that were told `starting`; slots if there are no seats */
    uint64_t refused;                 /* the number of the last wish that the host has refused */
} offer_t;

typedef enum {
    WISH_ANY,
    WISH_NEW,
    WISH_OPEN,
} wish_mode_t;

typedef struct {
    const char *region;
    int32_t ms;
} latency_t;

typedef struct {
    uint64_t number; /* above 0 */
    const char *version;
    int32_t party;
    wish_mode_t mode;
    int32_t max_latency_ms; /* 0 for no limit */
    bool has_latency;       /* somebody has measured something */
    uint32_t region_count;
    latency_t worst[PLACEMENT_MAX_REGIONS]; /* of any member */
} wish_t;

/* From the worst to the best. */
typedef enum {
    VERDICT_NO_HOST,
    VERDICT_OTHER_VERSION,
    VERDICT_TOO_FAR,
    VERDICT_PARTY_TOO_LARGE,
    VERDICT_FULL,
    VERDICT_CAN_GROW,
    VERDICT_ROOM,
} verdict_t;

typedef struct {
    verdict_t verdict;
    bool joins; /* a running match */
    int32_t party, latency, fill;
} judgement_t;

typedef struct {
    offer_t *offer; /* NULL if there is none at all */
    judgement_t judgement;
} choice_t;

judgement_t placement_judge(const offer_t *offer, const wish_t *wish);
int32_t placement_score(const judgement_t *judgement);
const char *placement_verdict_name(verdict_t verdict);

/* The best verdict, then the best score, then the first. `offers` are those of one fleet, or NULL. */
choice_t placement_choose(const list_t *offers, const wish_t *wish);

/* Counts what the host is about to be asked for, until its next report. */
void placement_take(const choice_t *choice, const wish_t *wish);

/* Counts a party that waits, and returns how many free slots all that wait need. */
int32_t placement_await(offer_t *offer, const wish_t *wish);
