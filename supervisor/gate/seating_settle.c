/* Before players get seats, finds out what became of those that they asked for earlier. */
#include "gate/seating_job.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "gate/fields.h"
#include "http/json.h"

/* One of several things that a job waits for. */
typedef struct {
    job_t *job;
    const member_t *member;
    json_t *question; /* of the claim, if it was unanswered before the host was asked */
} errand_t;

typedef void job_step_t(job_t *job);

static errand_t *errand_begin(job_t *job, const member_t *member)
{
    errand_t *errand = malloc(sizeof *errand);
    job->is_unsure |= !errand;
    if (!errand)
        return NULL;
    *errand = (errand_t){.job = job, .member = member};
    job->outstanding++;
    return errand;
}

static void go_on_if_last(job_t *job, job_step_t *next)
{
    if (--job->outstanding == 0)
        next(job);
}

static void errand_end(errand_t *errand, job_step_t *next)
{
    job_t *job = errand->job;
    json_decref(errand->question);
    free(errand);
    go_on_if_last(job, next);
}

bool seating_look_up(gate_t *gate, const json_t *record, host_answer_t *done, void *context)
{
    char path[HOST_PATH_SIZE];
    if (json_object_get(record, "match"))
        snprintf(path, sizeof path, "/v1/allocations/%s", text_in(record, "match"));
    else
        snprintf(path, sizeof path, "/v1/allocations?key=%s", text_in(record, "key"));
    return hosts_ask(gate, text_in(record, "host"), &(host_request_t){.method = "GET", .path = path}, done, context);
}

json_t *seating_read_look_up(const json_t *record, int status, json_t *body)
{
    const bool names_match = json_object_get(record, "match") != NULL;
    if (status != 200)
        return names_match && status == 404 ? json_null() : NULL;
    json_t *allocation = names_match ? body : json_array_get(json_object_get(body, "allocations"), 0);
    return hosts_is_plain_name(text_in(allocation, "id"), HOST_MATCH_ID_SIZE) ? allocation : json_null();
}

/* A community's host could say anything, so nothing that it says or fails to say keeps a player from others. */
static bool is_binding(const member_t *member)
{
    return !hosts_is_community_name(text_in(member->claim, "host"));
}

static bool is_own_attempt(const job_t *job, const json_t *claim)
{
    const char *attempt = text_in(job->request, "attempt");
    return attempt[0] && text_in_is(claim, "attempt", attempt);
}

static json_t *allocation_of(const job_t *job, const member_t *member)
{
    json_t *allocation = member->claim ? json_object_get(job->found, text_in(member->claim, "key")) : NULL;
    return json_is_object(allocation) ? allocation : NULL;
}

static const char *state_of(const job_t *job, const member_t *member)
{
    return text_in(seating_find_seat(allocation_of(job, member), member->player), "state");
}

static bool is_held(const char *state)
{
    return strcmp(state, "held") == 0;
}

static bool is_in_use(const char *state)
{
    return strcmp(state, "taken") == 0 || strcmp(state, "away") == 0;
}

/* Whether one earlier request was for just what this one is. */
static bool was_asked_before(const job_t *job)
{
    const json_t *first = job->members[0].claim;
    for (size_t i = 1; i < job->count; i++)
        if (!text_in_is(job->members[i].claim, "key", text_in(first, "key")))
            return false;
    return text_in_is(first, "wish", job->wish);
}

static bool can_keep_seats(const job_t *job)
{
    json_t *allocation = allocation_of(job, &job->members[0]);
    if (!allocation || !was_asked_before(job))
        return false;
    if (!json_object_get(allocation, "seats"))
        return is_own_attempt(job, job->members[0].claim) || !text_in_is(job->request, "mode", "new");
    size_t held = 0, in_use = 0;
    for (const member_t *member = job->members; member < job->members + job->count; member++) {
        const bool has_ticket = text_in(seating_find_seat(allocation, member->player), "ticket")[0];
        held += is_held(state_of(job, member));
        in_use += is_in_use(state_of(job, member));
        if (!has_ticket)
            return false;
    }
    return held == job->count || (in_use && is_own_attempt(job, job->members[0].claim));
}

static void refuse_playing(job_t *job)
{
    job_finish(job, JSON_EXTEND(outcome_refused("already_playing", "a player is in a match, or can still return to it"),
                                {"player", json_string(job->playing)}));
}

/* The host keeps a match that anybody else has a seat in. One without seats cannot show who has come. */
static void release_emptied_matches(const job_t *job)
{
    const char *key;
    json_t *allocation;
    json_object_foreach (job->found, key, allocation) {
        const json_t *claim = NULL;
        int64_t withdrawn = 0;
        for (const member_t *member = job->members; member < job->members + job->count; member++) {
            if (allocation_of(job, member) != allocation)
                continue;
            claim = member->claim;
            withdrawn += json_object_get(allocation, "seats") ? is_held(state_of(job, member)) : job->is_abandoning;
        }
        if (withdrawn && withdrawn == integer_in(claim, "party") && text_in_is(allocation, "key", key))
            hosts_release_unused(job->gate, text_in(claim, "host"), text_in(allocation, "id"), NULL, NULL);
    }
}

static void after_withdrawals(job_t *job)
{
    release_emptied_matches(job);
    if (job->playing)
        refuse_playing(job);
    else if (job->is_unsure || job->is_abandoning)
        job_finish(job, outcome_starting(SEATING_RETRY_MS));
    else
        job_ask_anew(job);
}

static void on_withdrawn(void *context, int status, json_t *body)
{
    (void)body;
    errand_t *errand = context;
    errand->job->has_made_room = true;
    if (is_binding(errand->member) && status == 409)
        errand->job->playing = errand->member->player;
    else if (is_binding(errand->member) && status != 204 && status != 404)
        errand->job->is_unsure = true;
    errand_end(errand, after_withdrawals);
}

static void withdraw(job_t *job, const member_t *member)
{
    errand_t *errand = errand_begin(job, member);
    if (!errand)
        return;
    char path[HOST_PATH_SIZE], *player = evhttp_encode_uri(member->player);
    snprintf(path, sizeof path, "/v1/allocations/%s/seats/%s", text_in(allocation_of(job, member), "id"),
             player ? player : "");
    const host_request_t request = {.method = "DELETE", .path = path};
    if (!player || !hosts_ask(job->gate, text_in(member->claim, "host"), &request, on_withdrawn, errand))
        on_withdrawn(errand, 0, NULL);
    free(player);
}

static void withdraw_holds(job_t *job)
{
    job->outstanding = 1;
    for (const member_t *member = job->members; member < job->members + job->count; member++)
        if (is_held(state_of(job, member)))
            withdraw(job, member);
    go_on_if_last(job, after_withdrawals);
}

static void after_look_ups(job_t *job)
{
    if (job->is_abandoning) {
        withdraw_holds(job);
        return;
    }
    for (const member_t *member = job->members; member < job->members + job->count; member++)
        if (is_binding(member) && is_in_use(state_of(job, member)))
            job->playing = member->player;
    if (can_keep_seats(job))
        job_keep_seats(job, allocation_of(job, &job->members[0]));
    else if (job->playing)
        refuse_playing(job);
    else if (job->repeat)
        job_ask_again(job, job->repeat);
    else if (job->is_unsure)
        job_finish(job, outcome_starting(SEATING_RETRY_MS));
    else
        withdraw_holds(job);
}

/* The host has nothing, but a request without an answer may still be on its way there. */
static void mind_question(job_t *job, json_t *question)
{
    if (was_asked_before(job)) {
        json_decref(job->repeat);
        job->repeat = json_incref(question);
    } else if (clock_unix_ms() - integer_in(question, "at") < 2LL * HOST_ANSWER_MS) {
        job->is_unsure = true;
    }
}

static bool can_write_off(const job_t *job, const json_t *claim)
{
    const host_t *host = hosts_find(job->gate, text_in(claim, "host"));
    const bool hold_is_over = clock_unix_ms() - integer_in(claim, "at") > hosts_patience_ms(job->gate);
    return hosts_is_gone(job->gate, text_in(claim, "host")) && (hold_is_over || (host && host->has_stopped));
}

static void on_looked_up(void *context, int status, json_t *body)
{
    errand_t *errand = context;
    job_t *job = errand->job;
    const member_t *member = errand->member;
    json_t *allocation = seating_read_look_up(member->claim, status, body);
    if (allocation)
        job->is_unsure |= json_object_set(job->found, text_in(member->claim, "key"), allocation) < 0;
    else if (is_binding(member) && !can_write_off(job, member->claim))
        job->is_unsure = true;
    const bool has_nothing = json_is_null(allocation) || (allocation && json_object_get(member->claim, "match") &&
                                                          !seating_find_seat(allocation, member->player));
    if (has_nothing && errand->question)
        mind_question(job, errand->question);
    errand_end(errand, after_look_ups);
}

static void ask_host(errand_t *errand)
{
    if (!seating_look_up(errand->job->gate, errand->member->claim, on_looked_up, errand))
        on_looked_up(errand, 0, NULL);
}

/* The store is read before the host. The other way round, a request could be granted and its question removed between
 * the two, and neither would show the seat. */
static void on_question(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    errand_t *errand = context;
    errand->job->is_unsure |= result != STORE_DONE;
    errand->question = result == STORE_DONE && count ? json_incref(records[0].value) : NULL;
    ask_host(errand);
}

static void look_up(job_t *job, const member_t *member)
{
    const char *key = text_in(member->claim, "key");
    if (!job->found)
        job->found = json_object();
    if (json_object_get(job->found, key))
        return;
    job->is_unsure |= json_object_set_new(job->found, key, json_null()) < 0;
    errand_t *errand = errand_begin(job, member);
    if (errand && is_binding(member) && !job->is_abandoning)
        store_get(job->gate->store, &(store_key_t){SHELF_UNANSWERED, key}, 1, on_question, errand);
    else if (errand)
        ask_host(errand);
}

void job_settle(job_t *job)
{
    job->outstanding = 1;
    for (const member_t *member = job->members; member < job->members + job->count; member++)
        if (member->claim && (!job->is_abandoning || is_own_attempt(job, member->claim)))
            look_up(job, member);
    go_on_if_last(job, after_look_ups);
}
