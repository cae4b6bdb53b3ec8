/* Agones's states over the cell's slots. No call waits for the supervisor, and each shows in the next read. */
#include "bridge/agones.h"

#include "base/clock.h"
#include "base/text.h"

#include <time.h>

#include "http/timer.h"

enum {
    RETRY_MS = 10, /* for a slot that the supervisor has yet to free */
    MAX_RESERVE_SECONDS = 10 * 365 * 24 * 60 * 60,
};

static bool is_running(const agones_match_t *match)
{
    return match->is_live && !match->is_over;
}

int agones_current_slot(const agones_t *agones)
{
    const agones_memory_t *memory = agones->memory;
    if (is_running(&memory->matches[memory->latest_slot]))
        return memory->latest_slot;
    for (int slot = 0; slot < paddock_slots(agones->pd); slot++)
        if (is_running(&memory->matches[slot]))
            return slot;
    return -1;
}

const char *agones_state(const agones_t *agones)
{
    const int flags = paddock_flags(agones->pd);
    if (flags & (PADDOCK_IS_SHUT_DOWN | PADDOCK_IS_STOPPING))
        return "Shutdown";
    if (agones->memory->wish == WISH_RESERVE)
        return "Reserved";
    if (agones->memory->wish == WISH_ALLOCATE || agones_current_slot(agones) >= 0)
        return "Allocated";
    return flags & PADDOCK_IS_READY ? "Ready" : "Scheduled";
}

static void set_seen(agones_t *agones, bool is_seen)
{
    for (int slot = 0; slot < paddock_slots(agones->pd); slot++)
        agones->memory->matches[slot].is_seen = is_seen;
}

void agones_note_seen(agones_t *agones)
{
    set_seen(agones, true);
}

static void stamp_now(agones_t *agones)
{
    char *stamp = agones->memory->stamp;
    struct timespec now;
    struct tm date;
    clock_gettime(CLOCK_REALTIME, &now);
    const size_t length = strftime(stamp, AGONES_STAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &date));
    snprintf(stamp + length, AGONES_STAMP_SIZE - length, ".%09ldZ", now.tv_nsec);
    /* With no room for it, the game is shown it all the same; but an older one must not pass for news. */
    if (paddock_annotation_set(agones->pd, AGONES_STAMP_KEY, stamp) < 0)
        paddock_annotation_set(agones->pd, AGONES_STAMP_KEY, NULL);
}

/* Whether a matchmaker has stamped the cell since we last looked. */
static bool adopt_stamp(agones_t *agones)
{
    char stamp[AGONES_STAMP_SIZE];
    if (paddock_annotation_get(agones->pd, AGONES_STAMP_KEY, stamp, sizeof stamp) <= 0 ||
        strcmp(stamp, agones->memory->stamp) == 0)
        return false;
    memcpy(agones->memory->stamp, stamp, sizeof stamp);
    return true;
}

/* The same match, given out once more. A stamp with no match belongs to one that is about to be heard of. */
static void notice_reallocation(agones_t *agones)
{
    if (agones_current_slot(agones) >= 0 && adopt_stamp(agones)) {
        set_seen(agones, false);
        agones->memory->wish = WISH_NONE;
    }
}

void agones_end_match(agones_t *agones, int slot)
{
    agones_match_t *match = &agones->memory->matches[slot];
    match->is_over = true;
    if (!match->id[0])
        return;
    paddock_end(agones->pd, match->id);
    pingcore_forget(agones, "sessionId", match->id);
    *match = (agones_match_t){0};
    free(agones->contexts[slot]);
    agones->contexts[slot] = NULL;
}

static void become_ready(agones_t *agones)
{
    notice_reallocation(agones);
    agones->memory->wish = WISH_NONE;
    for (int slot = 0; slot < paddock_slots(agones->pd); slot++) {
        const agones_match_t *match = &agones->memory->matches[slot];
        if (is_running(match) && (match->is_seen || match->is_released))
            agones_end_match(agones, slot);
        else if (is_running(match))
            bridge_say("Ready leaves allocation %s running, since the game has not read or watched it", match->id);
    }
    paddock_ready(agones->pd);
}

static bool take_slot(agones_t *agones)
{
    agones_memory_t *memory = agones->memory;
    int slot = 0;
    while (slot < paddock_slots(agones->pd) && !memory->matches[slot].is_live)
        slot++;
    if (slot == paddock_slots(agones->pd))
        slot = paddock_allocate(agones->pd);
    if (slot < 0)
        return false;
    memory->matches[slot].is_live = memory->matches[slot].is_seen = true;
    memory->matches[slot].is_over = false;
    paddock_ready(agones->pd); /* or it would be Scheduled again after its match */
    return true;
}

/* Returns when to look again, or 0. The supervisor has the deadline too, in case there is no worker by then. */
static int64_t hold_slots(agones_t *agones)
{
    const int64_t until_ms = agones->memory->reserved_until_ms, left_ms = until_ms - clock_monotonic_ms();
    if (until_ms && left_ms <= 0) {
        become_ready(agones);
        return 0;
    }
    if (!paddock_reserve(agones->pd, until_ms ? (int)(left_ms / 1000) + 1 : 0) && agones_current_slot(agones) < 0)
        return RETRY_MS;
    return until_ms ? left_ms : 0;
}

static void pursue_wish(agones_t *agones)
{
    agones_memory_t *memory = agones->memory;
    int64_t again_ms = 0;
    if (paddock_flags(agones->pd) & (PADDOCK_IS_SHUT_DOWN | PADDOCK_IS_STOPPING))
        memory->wish = WISH_NONE;
    if (memory->wish == WISH_RESERVE)
        again_ms = hold_slots(agones);
    else if (memory->wish == WISH_ALLOCATE && take_slot(agones))
        memory->wish = WISH_NONE;
    else if (memory->wish == WISH_ALLOCATE)
        again_ms = RETRY_MS;
    if (again_ms)
        timer_start(agones->wish_timer, again_ms);
    agones_publish(agones);
}

static void on_wish_timer(evutil_socket_t fd, short what, void *agones)
{
    (void)fd;
    (void)what;
    pursue_wish(agones);
}

grpc_code_t agones_ready(agones_call_t *call)
{
    become_ready(call->agones);
    agones_publish(call->agones);
    return GRPC_OK;
}

grpc_code_t agones_allocate(agones_call_t *call)
{
    stamp_now(call->agones);
    call->agones->memory->wish = WISH_ALLOCATE;
    pursue_wish(call->agones);
    return GRPC_OK;
}

/* A match keeps its slot until the reservation ends, so that nobody is given the slot in between. */
grpc_code_t agones_reserve(agones_call_t *call)
{
    agones_t *agones = call->agones;
    const int64_t asked = ((const Agones__Duration *)call->request)->seconds;
    const int slot = agones_current_slot(agones);
    notice_reallocation(agones);
    if (slot < 0 || agones->memory->matches[slot].is_seen) {
        agones->memory->wish = WISH_RESERVE;
        agones->memory->reserved_until_ms =
            asked > 0 && asked <= MAX_RESERVE_SECONDS ? clock_monotonic_ms() + asked * 1000 : 0;
    }
    pursue_wish(agones);
    return GRPC_OK;
}

grpc_code_t agones_shutdown(agones_call_t *call)
{
    agones_t *agones = call->agones;
    paddock_shutdown(agones->pd);
    if (paddock_flags(agones->pd) & PADDOCK_IS_RESERVED)
        paddock_ready(agones->pd);
    for (int slot = 0; slot < paddock_slots(agones->pd); slot++)
        if (agones->memory->matches[slot].is_live)
            agones_end_match(agones, slot);
    pursue_wish(agones);
    return GRPC_OK;
}

static void hear_allocation(agones_t *agones, const paddock_event_t *event)
{
    agones_memory_t *memory = agones->memory;
    agones_match_t *match = &memory->matches[event->slot];
    const bool is_known = match->is_live && (!match->id[0] || strcmp(match->id, event->allocation) == 0);
    if (!is_known) {
        if (!adopt_stamp(agones))
            stamp_now(agones);
        *match = (agones_match_t){.is_live = true, .is_seen = memory->wish == WISH_ALLOCATE};
        memory->wish = WISH_NONE;
        memory->latest_slot = event->slot;
    } else {
        notice_reallocation(agones);
    }
    text_copy(match->id, sizeof match->id, event->allocation);
    free(agones->contexts[event->slot]);
    agones->contexts[event->slot] = agones_must(strdup(event->context));
    if (match->is_over || paddock_flags(agones->pd) & PADDOCK_IS_SHUT_DOWN)
        agones_end_match(agones, event->slot);
}

void agones_hear(bridge_t *bridge, const paddock_event_t *event)
{
    agones_t *agones = bridge->state;
    if (event->type == PADDOCK_EVENT_ALLOCATED)
        hear_allocation(agones, event);
    else if (event->type == PADDOCK_EVENT_RELEASED) /* it may have players, so the slot is the game's to give back */
        agones->memory->matches[event->slot].is_released = true;
    else if (event->type == PADDOCK_EVENT_CHANGED)
        notice_reallocation(agones);
    else
        pingcore_hear(agones, event);
    agones_publish(agones);
}

void agones_begin_states(agones_t *agones)
{
    agones->contexts = agones_must(calloc((size_t)paddock_slots(agones->pd), sizeof *agones->contexts));
    agones->wish_timer = agones_must(evtimer_new(agones->bridge->base, on_wish_timer, agones));
    for (int slot = 0; slot < paddock_slots(agones->pd); slot++) {
        agones_match_t *match = &agones->memory->matches[slot];
        if (match->is_over && match->id[0]) /* the last worker died while it ended this one */
            agones_end_match(agones, slot);
    }
    event_active(agones->wish_timer, EV_TIMEOUT, 0);
}
