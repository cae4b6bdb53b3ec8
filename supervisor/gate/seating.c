/* One request for seats: read the claims, settle them, record the question, ask the host. */
#include "gate/seating_job.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/fields.h"
#include "http/json.h"

enum {
    MAX_RESTARTS = 4
};

/* All that decides whether seats fit a request. Latencies do not, as they differ each time they are measured. */
static void digest_wish(job_t *job)
{
    static const char *const names[] = {"fleet", "version", "mode", "context", "host", "match"};
    uint64_t digest = (uint64_t)integer_in(job->request, "max_latency_ms");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        digest = hash_text(hash_number(digest + 1), text_in(job->request, names[i]));
    size_t i;
    const json_t *player;
    uint64_t party = 0;
    json_array_foreach (json_object_get(job->request, "players"), i, player)
        party += hash_text(hash_number(hash_text(digest, text_in(player, "player"))), text_in(player, "character"));
    snprintf(job->wish, sizeof job->wish, "%016" PRIx64, party);
}

static void forget_reading(job_t *job)
{
    for (member_t *member = job->members; member < job->members + job->count; member++) {
        json_decref(member->claim);
        member->claim = NULL;
    }
    json_decref(job->found);
    json_decref(job->repeat);
    json_decref(job->question);
    json_decref(job->outcome);
    job->found = job->repeat = job->question = job->outcome = NULL;
    job->playing = NULL;
    job->is_unsure = false;
}

void job_finish(job_t *job, json_t *outcome)
{
    struct seating *seating = job->gate->seating;
    if (job->done) {
        const char *status = text_in(outcome, "status");
        seating->placed += strcmp(status, "placed") == 0;
        seating->starting += strcmp(status, "starting") == 0;
        seating->refused += strcmp(status, "refused") == 0;
        job->done(job->context, outcome);
    }
    json_decref(outcome);
    forget_reading(job);
    json_decref(job->refused_by);
    json_decref(job->request);
    free(job);
}

static void finish_without_store(job_t *job)
{
    job_finish(job, JSON_EXTEND(outcome_starting(SEATING_RETRY_MS), {"cause", json_string("store_unavailable")}));
}

static void on_claims(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    job_t *job = context;
    if (result != STORE_DONE || count != job->count) {
        finish_without_store(job);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        job->members[i].claim = json_incref(records[i].value);
        job->members[i].version = records[i].version;
    }
    job_settle(job);
}

static void read_claims(job_t *job)
{
    store_key_t keys[GATE_MAX_MATCH];
    for (size_t i = 0; i < job->count; i++)
        keys[i] = (store_key_t){SHELF_CLAIMS, job->members[i].player};
    store_get(job->gate->store, keys, job->count, on_claims, job);
}

static void job_start_over(job_t *job)
{
    forget_reading(job);
    if (++job->restarts > MAX_RESTARTS)
        job_finish(job, outcome_starting(SEATING_SOON_MS));
    else
        read_claims(job);
}

/* Gives every member the claim for `question`, or none if that is NULL. `spent_key` was refused. */
static void commit(job_t *job, json_t *question, const char *spent_key, store_done_t *done)
{
    json_t *claim = NULL;
    if (question)
        claim = json_pack("{s:O, s:O, s:O*, s:s, s:s, s:I, s:O}", "host", json_object_get(question, "host"), "key",
                          json_object_get(question, "key"), "match", json_object_get(question, "match"), "attempt",
                          text_in(job->request, "attempt"), "wish", job->wish, "party", (json_int_t)job->count, "at",
                          json_object_get(question, "at"));
    store_write_t *writes = claim || !question ? calloc(job->count + 2, sizeof *writes) : NULL;
    if (!writes) {
        json_decref(claim);
        finish_without_store(job);
        return;
    }
    size_t count = 0;
    for (const member_t *member = job->members; member < job->members + job->count; member++)
        writes[count++] =
            (store_write_t){{SHELF_CLAIMS, member->player}, member->version, claim, SEATING_RECORD_MS, false};
    if (json_object_get(question, "body"))
        writes[count++] = (store_write_t){
            {SHELF_UNANSWERED, text_in(question, "key")}, STORE_ANY_VERSION, question, SEATING_RECORD_MS, false};
    if (spent_key)
        writes[count++] =
            (store_write_t){{SHELF_UNANSWERED, spent_key}, STORE_ANY_VERSION, NULL, SEATING_RECORD_MS, false};
    store_commit(job->gate->store, writes, count, done, job);
    free(writes);
    json_decref(claim);
}

/* False if the job has gone another way. */
static bool has_committed(job_t *job, store_result_t result, uint64_t version)
{
    for (size_t i = 0; result == STORE_DONE && i < job->count; i++)
        job->members[i].version = version;
    if (result == STORE_CONFLICT)
        job_start_over(job);
    else if (result == STORE_DOWN)
        finish_without_store(job);
    return result == STORE_DONE;
}

static void on_last_commit(void *context, store_result_t result, uint64_t version)
{
    job_t *job = context;
    if (has_committed(job, result, version))
        job_finish(job, json_incref(job->outcome));
}

/* A question that stays unanswered can cost the match that it made, so that one's receipt is stored before any player
 * hears of it. Other receipts can wait, and be lost. */
static void pass_on_seats(job_t *job, const char *key)
{
    const store_write_t receipt = {{SHELF_UNANSWERED, key}, STORE_ANY_VERSION, NULL, SEATING_RECORD_MS, false};
    const bool has_listener = !job->caller || job->caller->request;
    if (has_listener && job->made_match) {
        store_commit(job->gate->store, &receipt, 1, on_last_commit, job);
        return;
    }
    if (has_listener)
        seating_note_receipt(job->gate->seating, key);
    job_finish(job, json_incref(job->outcome));
}

static bool take_seats(job_t *job, json_t *allocation, const char *key)
{
    job->outcome = outcome_placed(job, allocation);
    job->made_match = text_in_is(allocation, "key", key);
    return job->outcome != NULL;
}

static void on_claims_renamed(void *context, store_result_t result, uint64_t version)
{
    job_t *job = context;
    if (has_committed(job, result, version))
        pass_on_seats(job, text_in(job->members[0].claim, "key"));
}

void job_keep_seats(job_t *job, json_t *allocation)
{
    json_t *claim = job->members[0].claim;
    if (!take_seats(job, allocation, text_in(claim, "key")))
        job_finish(job, outcome_refused("host_error", "the host's answer makes no sense"));
    else if (text_in_is(claim, "attempt", text_in(job->request, "attempt")))
        pass_on_seats(job, text_in(claim, "key"));
    else
        commit(job, claim, NULL, on_claims_renamed);
}

static void note_refusal(job_t *job)
{
    if (!job->refused_by)
        job->refused_by = json_array();
    if (json_array_append(job->refused_by, json_object_get(job->question, "host")) < 0)
        finish_without_store(job);
    else
        job_ask_anew(job);
}

static void on_answer(void *context, int status, json_t *body)
{
    job_t *job = context;
    const char *key = text_in(job->question, "key");
    if ((status == 200 || status == 201) && take_seats(job, body, key))
        pass_on_seats(job, key);
    else if (status >= 400 && status != 500)
        note_refusal(job);
    else if (status && hosts_is_community_name(text_in(job->question, "host")))
        job_finish(job, outcome_refused("host_error", "the host's answer makes no sense"));
    else
        job_finish(job, outcome_starting(SEATING_RETRY_MS));
}

static void on_recorded(void *context, store_result_t result, uint64_t version)
{
    job_t *job = context;
    if (!has_committed(job, result, version))
        return;
    char path[HOST_PATH_SIZE] = "/v1/allocations";
    if (json_object_get(job->question, "match"))
        snprintf(path, sizeof path, "/v1/allocations/%s/seats", text_in(job->question, "match"));
    const host_request_t request = {.method = "POST", .path = path, .body = json_object_get(job->question, "body")};
    if (hosts_ask(job->gate, text_in(job->question, "host"), &request, on_answer, job))
        return;
    if (job->is_repeat)
        job_finish(job, outcome_starting(SEATING_RETRY_MS));
    else
        note_refusal(job); /* nothing was ever sent with this key */
}

/* Keys that begin with the time lie together in the store, and are swept oldest first. */
static void make_key(char key[ID_SIZE], int64_t now_ms)
{
    uint64_t random[2];
    evutil_secure_rng_get_bytes(random, sizeof random);
    snprintf(key, ID_SIZE, "%012" PRIx64 "%016" PRIx64 "%04x", (uint64_t)now_ms & 0xffffffffffff, random[0],
             (uint16_t)random[1]);
}

void job_ask_anew(job_t *job)
{
    char spent[ID_SIZE], key[ID_SIZE];
    text_copy(spent, sizeof spent, text_in(job->question, "key"));
    json_decref(job->question);
    job->is_repeat = false;
    job->question = job_choose(job, &job->outcome);
    if (job->question) {
        const int64_t now_ms = clock_unix_ms();
        make_key(key, now_ms);
        json_object_set_new(json_object_get(job->question, "body"), "key", json_string(key));
        job->question = JSON_EXTEND(job->question, {"key", json_string(key)}, {"at", json_integer(now_ms)});
    }
    if (job->question)
        commit(job, job->question, spent[0] ? spent : NULL, on_recorded);
    else if (spent[0])
        commit(job, NULL, spent, on_last_commit);
    else
        job_finish(job, json_incref(job->outcome));
}

/* The commit also stops any other gate that was about to move on from this host. */
void job_ask_again(job_t *job, json_t *question)
{
    job->is_repeat = true;
    job->question = JSON_EXTEND(json_copy(question), {"at", json_integer(clock_unix_ms())});
    if (job->question)
        commit(job, job->question, NULL, on_recorded);
    else
        finish_without_store(job);
}

static void begin(const job_t *settings)
{
    json_t *players = json_object_get(settings->request, "players");
    const size_t count = json_array_size(players);
    const bool is_valid = count > 0 && count <= GATE_MAX_MATCH;
    job_t *job = is_valid ? calloc(1, sizeof *job + count * sizeof(member_t)) : NULL;
    if (!job) {
        json_t *outcome = is_valid ? outcome_starting(SEATING_RETRY_MS)
                                   : outcome_refused("party_too_large", "a match takes 1 to 1,000 players");
        if (settings->done)
            settings->done(settings->context, outcome);
        json_decref(outcome);
        return;
    }
    *job = *settings;
    job->request = json_incref(settings->request);
    job->count = count;
    for (size_t i = 0; i < count; i++)
        job->members[i].player = text_in(json_array_get(players, i), "player");
    digest_wish(job);
    read_claims(job);
}

void seating_place(gate_t *gate, json_t *request, seating_done_t *done, void *context)
{
    begin(&(job_t){.gate = gate, .request = request, .done = done, .context = context});
}

void seating_place_for(call_t *call, json_t *request, seating_done_t *done)
{
    begin(&(job_t){.gate = call->gate, .request = request, .caller = call, .done = done, .context = call});
}

void seating_abandon(gate_t *gate, json_t *request)
{
    begin(&(job_t){.gate = gate, .request = request, .is_abandoning = true});
}

static void write_metrics(gate_t *gate, struct evbuffer *text)
{
    evbuffer_add_printf(text,
                        "# HELP paddock_gate_seatings_total Requests for seats, by outcome.\n"
                        "# TYPE paddock_gate_seatings_total counter\n"
                        "paddock_gate_seatings_total{status=\"placed\"} %" PRIu64 "\n"
                        "paddock_gate_seatings_total{status=\"starting\"} %" PRIu64 "\n"
                        "paddock_gate_seatings_total{status=\"refused\"} %" PRIu64 "\n",
                        gate->seating->placed, gate->seating->starting, gate->seating->refused);
}

static void stop(gate_t *gate)
{
    seating_stop_sweeping(gate->seating);
    free(gate->seating);
    gate->seating = NULL;
}

static int start(gate_t *gate, problem_t *problem)
{
    gate->seating = calloc(1, sizeof *gate->seating);
    if (!gate->seating)
        return problem_set(problem, "out of memory");
    gate->seating->gate = gate;
    if (seating_start_sweeping(gate->seating) == 0)
        return 0;
    stop(gate);
    return problem_set(problem, "out of memory");
}

static const http_route_t routes[] = {{"POST", "/v1/placement", route_explain, HTTP_SCOPE_FULL}};

const gate_part_t seating_part = {
    .routes = routes, .route_count = COUNT_OF(routes), .start = start, .write_metrics = write_metrics, .stop = stop};
