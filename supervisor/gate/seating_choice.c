/* From a request for seats to the placement core, and from its choice to a question for a host or an outcome. */
#include "gate/seating_job.h"

#include <stdio.h>

#include "base/clock.h"
#include "gate/fields.h"
#include "http/json.h"

enum {
    MAX_REFUSALS = 16, /* in one request, after which the reports have to catch up */
    HINT_MS = 30 * 1000,
    HINT_AGAIN_MS = 5000,
};

/* Under a limit everybody must have measured a region. Otherwise one who has measured nothing has no say. */
static int32_t worst_latency(json_t *players, const char *region, bool has_limit)
{
    int32_t worst = 0;
    size_t i;
    const json_t *player;
    json_array_foreach (players, i, player) {
        const json_t *latency = json_object_get(player, "latency"), *ms = json_object_get(latency, region);
        if (!ms && (has_limit || json_object_size(latency)))
            return -1;
        if (json_number_value(ms) > worst)
            worst = (int32_t)json_number_value(ms);
    }
    return worst;
}

static void seating_read_wish(gate_t *gate, json_t *request, wish_t *wish)
{
    json_t *players = json_object_get(request, "players"), *measured = NULL, *ms;
    const char *mode = text_in(request, "mode"), *region;
    *wish = (wish_t){.number = ++gate->seating->wishes,
                     .version = text_in(request, "version"),
                     .party = (int32_t)json_array_size(players),
                     .mode = strcmp(mode, "new") == 0 ? WISH_NEW : WISH_ANY,
                     .max_latency_ms = (int32_t)integer_in(request, "max_latency_ms")};
    if (strcmp(mode, "open") == 0)
        wish->mode = WISH_OPEN;
    for (size_t i = 0; i < json_array_size(players) && !json_object_size(measured); i++)
        measured = json_object_get(json_array_get(players, i), "latency");
    wish->has_latency = json_object_size(measured) > 0;
    json_object_foreach (measured, region, ms) {
        const int32_t worst = worst_latency(players, region, wish->max_latency_ms);
        if (worst >= 0 && wish->region_count < PLACEMENT_MAX_REGIONS)
            wish->worst[wish->region_count++] = (latency_t){region, worst};
    }
}

static json_t *ask_for_seats(const job_t *job)
{
    json_t *players = json_array(), *player;
    size_t i;
    json_array_foreach (json_object_get(job->request, "players"), i, player) {
        json_t *id = json_object_get(player, "player"), *character = json_object_get(player, "character");
        json_array_append_new(players, json_is_string(character)
                                           ? json_pack("{s:O, s:O}", "player", id, "character", character)
                                           : json_incref(id));
    }
    json_t *body = JSON_OBJECT_OF({"players", players});
    const int64_t hold_ms = job->gate->config->hold_ms;
    return hold_ms ? JSON_EXTEND(body, {"hold_ms", json_integer(hold_ms)}) : body;
}

static json_t *ask_for_place(const job_t *job, const stock_t *stock, wish_mode_t mode)
{
    json_t *body = JSON_EXTEND(stock->offer.seats ? ask_for_seats(job) : json_object(),
                               {"fleet", json_string(stock->fleet)}, {"version", json_string(stock->offer.version)});
    if (stock->offer.seats && mode != WISH_NEW)
        body = JSON_EXTEND(body, {"backfill", mode == WISH_OPEN ? json_string("only") : json_true()});
    if (text_in(job->request, "context")[0])
        body = JSON_EXTEND(body, {"context", json_incref(json_object_get(job->request, "context"))});
    return JSON_OBJECT_OF({"host", json_string(stock->host->name)}, {"body", body});
}

/* Each party that waits asks once in SEATING_RETRY_MS, so those counted in that time are all that there are. */
static void ask_for_growth(gate_t *gate, stock_t *stock, const wish_t *wish)
{
    const int32_t slots = placement_await(&stock->offer, wish);
    const int64_t now_ms = clock_monotonic_ms();
    if (!stock->offer.can_start || (slots <= stock->hinted_slots && now_ms - stock->hinted_ms < HINT_AGAIN_MS))
        return;
    char path[HOST_PATH_SIZE];
    snprintf(path, sizeof path, "/v1/fleets/%s/standby", stock->fleet);
    json_t *body = json_pack("{s:i, s:i}", "standby", slots, "for_ms", HINT_MS + 2 * stock->start_ms);
    if (hosts_ask(gate, stock->host->name, &(host_request_t){"PUT", path, body, 0, NULL}, NULL, NULL)) {
        stock->hinted_slots = slots;
        stock->hinted_ms = now_ms;
    }
    json_decref(body);
}

static json_t *wait_for_growth(gate_t *gate, const list_t *offers, const wish_t *wish)
{
    const int64_t now_ms = clock_monotonic_ms();
    list_for_each (node, offers) {
        stock_t *stock = container_of(node, stock_t, offer.in_fleet);
        if (now_ms - stock->awaited_since_ms >= SEATING_RETRY_MS) {
            stock->awaited_since_ms = now_ms;
            stock->offer.seats_awaited = 0;
        }
    }
    ask_for_growth(gate, stock_of(placement_choose(offers, wish).offer), wish);
    return outcome_starting(SEATING_RETRY_MS);
}

static json_t *refuse(const job_t *job, verdict_t verdict, wish_mode_t mode)
{
    if (verdict == VERDICT_TOO_FAR)
        return outcome_refused("too_far", "no host is within the latency limit of every player");
    if (verdict == VERDICT_PARTY_TOO_LARGE)
        return outcome_refused("party_too_large", "the party is larger than a match of this fleet");
    if (verdict != VERDICT_FULL)
        return outcome_refused("no_hosts", "no host runs this version of the fleet");
    if (mode == WISH_OPEN)
        return outcome_refused("full", "no running match has room for the party");
    if (job->has_made_room)
        return outcome_starting(SEATING_SOON_MS);
    return outcome_refused("full", "every server is in use, and no more can start");
}

static json_t *choose_host(job_t *job, json_t **outcome)
{
    const char *fleet = text_in(job->request, "fleet");
    wish_t wish;
    seating_read_wish(job->gate, job->request, &wish);
    size_t i;
    const json_t *name;
    json_array_foreach (job->refused_by, i, name) {
        const host_t *host = hosts_find(job->gate, json_string_value(name));
        stock_t *stock = host ? hosts_find_stock(host, fleet, wish.version) : NULL;
        if (stock)
            stock->offer.refused = wish.number;
    }
    const list_t *offers = hosts_offers(job->gate, fleet);
    const choice_t choice = placement_choose(offers, &wish);
    const verdict_t verdict = choice.judgement.verdict;
    if (verdict == VERDICT_ROOM && json_array_size(job->refused_by) < MAX_REFUSALS) {
        placement_take(&choice, &wish);
        return ask_for_place(job, stock_of(choice.offer), wish.mode);
    }
    if (verdict == VERDICT_ROOM)
        *outcome = outcome_starting(SEATING_SOON_MS);
    else if (verdict == VERDICT_CAN_GROW)
        *outcome = wait_for_growth(job->gate, offers, &wish);
    else
        *outcome = refuse(job, verdict, wish.mode);
    return NULL;
}

static json_t *choose_match(const job_t *job, json_t **outcome)
{
    const host_t *host = hosts_find(job->gate, text_in(job->request, "host"));
    const match_t *match = host ? hosts_find_match(host, text_in(job->request, "match")) : NULL;
    if (!match)
        *outcome = outcome_refused("match_gone", "the match has ended, or takes no more players");
    else if (!job->refused_by && (size_t)match->open_seats >= job->count)
        return JSON_OBJECT_OF({"host", json_string(host->name)}, {"match", json_string(match->id)},
                              {"body", ask_for_seats(job)});
    else if (job->has_made_room)
        *outcome = outcome_starting(SEATING_SOON_MS);
    else
        *outcome = outcome_refused("full", "the match has no room for the party");
    return NULL;
}

json_t *job_choose(job_t *job, json_t **outcome)
{
    return json_object_get(job->request, "match") ? choose_match(job, outcome) : choose_host(job, outcome);
}

static json_t *explain_offer(const offer_t *offer, const wish_t *wish)
{
    const judgement_t judged = placement_judge(offer, wish);
    json_t *row =
        json_pack("{s:s, s:s, s:s, s:i, s:i, s:s}", "host", stock_of(offer)->host->name, "region", offer->region,
                  "version", offer->version, "free_slots", offer->free_slots - offer->slots_taken, "open_seats",
                  offer->open_seats - offer->seats_taken, "verdict", placement_verdict_name(judged.verdict));
    if (judged.verdict < VERDICT_CAN_GROW)
        return row;
    return JSON_EXTEND(row,
                       {"score", json_pack("{s:i, s:i, s:i, s:i}", "party", judged.party, "latency", judged.latency,
                                           "fill", judged.fill, "total", placement_score(&judged))});
}

static json_t *explain(const list_t *offers, const wish_t *wish)
{
    const choice_t choice = placement_choose(offers, wish);
    const bool has_host = choice.judgement.verdict >= VERDICT_CAN_GROW;
    json_t *candidates = json_array();
    for (const list_t *node = offers ? offers->next : NULL; node != offers; node = node->next)
        json_array_append_new(candidates, explain_offer(container_of(node, offer_t, in_fleet), wish));
    return json_pack("{s:s, s:s?, s:o}", "verdict", placement_verdict_name(choice.judgement.verdict), "host",
                     has_host ? stock_of(choice.offer)->host->name : NULL, "candidates", candidates);
}

static int check_explanation_request(json_t *body, int64_t *party, problem_t *problem)
{
    const char *text, *mode = "any";
    int64_t limit_ms;
    if (json_read_text(body, "fleet", FIELD_REQUIRED, GATE_NAME_SIZE - 1, &text, problem) < 0 ||
        json_read_text(body, "version", FIELD_OPTIONAL, GATE_VERSION_SIZE - 1, &text, problem) < 0 ||
        json_read_text(body, "mode", FIELD_OPTIONAL, GATE_NAME_SIZE, &mode, problem) < 0 ||
        json_read_integer(body, "party", FIELD_OPTIONAL, 1, GATE_MAX_MATCH, party, problem) < 0 ||
        json_read_integer(body, "max_latency_ms", FIELD_OPTIONAL, 1, PLACEMENT_MAX_LATENCY_MS, &limit_ms, problem) < 0)
        return -1;
    if (strcmp(mode, "any") != 0 && strcmp(mode, "new") != 0 && strcmp(mode, "open") != 0)
        return problem_set(problem, "\"mode\" must be \"any\", \"new\" or \"open\"");
    return seating_check_latency(json_object_get(body, "latency"), problem);
}

void route_explain(http_request_t *request, void *context)
{
    static const char *const fields[] = {"fleet", "version", "mode", "party", "latency", "max_latency_ms", NULL};
    json_t *body = http_body_object(request, fields);
    int64_t party = 1;
    problem_t problem;
    if (!body)
        return;
    if (check_explanation_request(body, &party, &problem) < 0) {
        http_reply_invalid(request, &problem);
        return;
    }
    const gate_t *gate = context;
    const gate_fleet_t *fleet = gate_config_find_fleet(gate->config, text_in(body, "fleet"));
    if (fleet && !text_in(body, "version")[0])
        json_object_set_new(body, "version", json_string(fleet->version));
    json_object_set_new(body, "players", json_pack("[{s:O*}]", "latency", json_object_get(body, "latency")));
    wish_t wish;
    seating_read_wish(context, body, &wish);
    wish.party = (int32_t)party;
    http_reply_json(request, 200, explain(hosts_offers(context, text_in(body, "fleet")), &wish));
}
