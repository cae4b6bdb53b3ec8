/* The routes that read or change one lobby. Each reads the lobby and the caller's membership, applies one rule, and
 * commits both against what it read; after a conflict it starts again. */
#include "gate/lobbies.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/census.h"
#include "gate/errands.h"
#include "gate/fields.h"
#include "gate/lobby_records.h"
#include "gate/seating.h"
#include "http/json.h"

enum {
    MAX_TRIES = 2 * GATE_MAX_PARTY, /* each conflict is somebody else's success */
    MAX_CODE_BYTES = 64,
    NOTES_PER_TIMEOUT = 8, /* how often a member who only reads is written down as seen */
};

typedef struct {
    const char *const *fields;
    lobby_verdict_t (*apply)(call_t *call, json_t *lobby, batch_t *batch);
    int status;
    bool creates, enters, takes_code, takes_player;
} action_t;

typedef struct {
    const action_t *action;
    char id[LOBBY_ID_SIZE], code[LOBBY_CODE_SIZE];
    int tries;
    json_t *view, *errand; /* for when the commit under way has happened */
} visit_t;

static json_t *view_for(const call_t *call, const json_t *lobby)
{
    json_t *outcome = json_object_get(lobby, "outcome");
    bool is_theirs = outcome && (!text_in_is(outcome, "status", "placed") ||
                                 find_player(json_object_get(outcome, "seats"), call->player));
    json_t *own = is_theirs ? seating_outcome_for(outcome, call->player) : json_null();
    return JSON_EXTEND(lobby_view(lobby), {"outcome", own},
                       {"timeout_ms", json_integer(call->gate->config->lobby_timeout_ms)});
}

static store_read_t on_read;

static void read_lobby(call_t *call)
{
    visit_t *visit = call->work;
    store_key_t keys[] = {{LOBBY_SHELF, visit->id}, {LOBBY_MEMBER_SHELF, call->player}};
    store_get(call->gate->store, keys, COUNT_OF(keys), on_read, call);
}

static void on_committed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    call_t *call = context;
    visit_t *visit = call->work;
    json_t *view = visit->view;
    if (visit->errand && result == STORE_DONE)
        errands_carry(call->gate, visit->errand);
    if (visit->action->enters && result == STORE_DONE)
        lobbies_expel_if_suspended(call->gate, call->player);
    json_decref(visit->errand);
    visit->view = visit->errand = NULL;
    if (result == STORE_DONE)
        call_reply(call, view ? visit->action->status : 204, json_incref(view));
    else if (result == STORE_CONFLICT && ++visit->tries < MAX_TRIES)
        read_lobby(call);
    else
        call_fail_store(call);
    json_decref(view);
}

static void commit(call_t *call, const store_record_t *records, json_t *lobby, batch_t *batch)
{
    visit_t *visit = call->work;
    int64_t now = clock_unix_ms(), timeout_ms = call->gate->config->lobby_timeout_ms;
    json_t *member = lobby_member(lobby, call->player);
    store_key_t membership = {LOBBY_MEMBER_SHELF, call->player};
    bool has_changed = integer_in(lobby, "revision") != integer_in(records[0].value, "revision");
    if (member) {
        visit->view = view_for(call, lobby);
        if (!visit->view) {
            batch->has_failed = true;
        } else if (!has_changed && now - integer_in(member, "seen") < timeout_ms / NOTES_PER_TIMEOUT) {
            on_committed(call, STORE_DONE, 0);
            return;
        }
        json_integer_set(json_object_get(member, "seen"), now);
        batch_put(batch, membership, records[1].version, json_pack("{ss}", "lobby", visit->id), timeout_ms);
    } else if (text_in_is(records[1].value, "lobby", visit->id)) {
        batch_remove(batch, membership, records[1].version);
    } else if (!has_changed) {
        on_committed(call, STORE_DONE, 0);
        return;
    }
    lobby_save(call->gate, batch, &records[0], lobby);
    batch_commit(batch, call->gate, on_committed, call);
}

static lobby_verdict_t leave(call_t *call, json_t *lobby, batch_t *batch)
{
    (void)batch;
    lobby_leave(lobby, call->player);
    return LOBBY_OK;
}

static void on_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    call_t *call = context;
    visit_t *visit = call->work;
    const action_t *action = visit->action;
    if (result != STORE_DONE) {
        call_fail_store(call);
        return;
    }
    bool is_elsewhere = records[1].value && !text_in_is(records[1].value, "lobby", visit->id);
    if (is_elsewhere && action->enters) {
        call_reply(call, 409,
                   JSON_EXTEND(json_error_object("already_in_lobby", "You are in another lobby; leave it first."),
                               {"lobby", json_string(text_in(records[1].value, "lobby"))}));
        return;
    }
    json_t *lobby = action->creates ? lobby_new(visit->id, visit->code, call->body)
                    : is_elsewhere  ? NULL
                                    : lobby_from_record(call->gate, &records[0]);
    batch_t batch = {0}; /* an action adds to it only when it succeeds */
    lobby_verdict_t verdict = lobby ? action->apply(call, lobby, &batch) : LOBBY_UNKNOWN;
    if (verdict == LOBBY_OK)
        commit(call, records, lobby, &batch);
    else if (action->apply == leave)
        call_reply(call, 204, NULL);
    else
        lobby_refuse(call, verdict);
    json_decref(lobby);
}

static field_need_t need_if(bool is_needed)
{
    return is_needed ? FIELD_REQUIRED : FIELD_OPTIONAL;
}

static int check_body(const call_t *call, problem_t *problem)
{
    const action_t *action = ((visit_t *)call->work)->action;
    const json_t *body = call->body;
    const char *text;
    int64_t size;
    bool flag;
    if (json_read_text(body, "fleet", need_if(action->creates), GATE_NAME_SIZE - 1, &text, problem) < 0 ||
        json_read_text(body, "version", FIELD_OPTIONAL, GATE_VERSION_SIZE - 1, &text, problem) < 0 ||
        json_read_text(body, "code", need_if(action->takes_code), MAX_CODE_BYTES, &text, problem) < 0 ||
        json_read_text(body, "owner", FIELD_OPTIONAL, PLAYER_ID_SIZE - 1, &text, problem) < 0 ||
        json_read_text(body, "player", need_if(action->takes_player), PLAYER_ID_SIZE - 1, &text, problem) < 0 ||
        json_read_integer(body, "size", FIELD_OPTIONAL, 1, GATE_MAX_PARTY, &size, problem) < 0 ||
        json_read_bool(body, "private", FIELD_OPTIONAL, &flag, problem) < 0 ||
        json_read_bool(body, "ready", FIELD_OPTIONAL, &flag, problem) < 0)
        return -1;
    return 0;
}

/* False once it has replied. */
static bool check_version(call_t *call)
{
    json_t *outcome = seating_check_version(call->gate, text_in(call->body, "fleet"), text_in(call->body, "version"));
    if (!outcome)
        return true;
    if (text_in_is(outcome, "status", "update_required"))
        call_fail(call, 409, "update_required", "This version of the game cannot play; the catalog has the new one.");
    else
        call_fail(call, 404, text_in(outcome, "reason"), "%s", text_in(outcome, "message"));
    json_decref(outcome);
    return false;
}

static void begin(call_t *call, const action_t *action)
{
    visit_t *visit = call->work;
    problem_t problem;
    visit->action = action;
    if (check_body(call, &problem) < 0) {
        call_fail(call, 400, "invalid_request", "%s", problem.text);
        return;
    }
    if (!lobby_check_caller(call) || (action->creates && !check_version(call)))
        return;
    if (action->creates) {
        lobby_code_new(visit->code);
        lobby_id_for_code(visit->code, visit->id);
    } else if (action->takes_code) {
        lobby_id_for_code(text_in(call->body, "code"), visit->id);
    } else if (strlen(call->id) == LOBBY_ID_SIZE - 1 && !call->id[strspn(call->id, "0123456789abcdef")]) {
        text_copy(visit->id, sizeof visit->id, call->id);
    } else {
        lobby_refuse(call, LOBBY_UNKNOWN);
        return;
    }
    if (action->creates)
        census_refresh(call, LOBBY_SHELF, read_lobby);
    else
        read_lobby(call);
}

static lobby_verdict_t join(call_t *call, json_t *lobby, batch_t *batch)
{
    (void)batch;
    json_t *who = JSON_EXTEND(FIELDS_PICK(call->body, "character", "latency"), {"player", json_string(call->player)},
                              {"name", json_string(text_in(call->account, "name"))});
    lobby_verdict_t verdict =
        who ? lobby_join(lobby, who, text_in(call->body, "version"), !call->id, clock_unix_ms()) : LOBBY_NO_MEMORY;
    json_decref(who);
    return verdict;
}

static lobby_verdict_t change(call_t *call, json_t *lobby, batch_t *batch)
{
    (void)batch;
    return lobby_change(lobby, call->player, call->body);
}

static lobby_verdict_t create(call_t *call, json_t *lobby, batch_t *batch)
{
    lobby_verdict_t verdict = join(call, lobby, batch);
    if (verdict == LOBBY_OK)
        verdict = change(call, lobby, batch);
    if (verdict == LOBBY_OK && !census_admit(call, LOBBY_SHELF, call->gate->config->limits.lobbies))
        return LOBBY_TOO_MANY;
    return verdict;
}

static lobby_verdict_t show(call_t *call, json_t *lobby, batch_t *batch)
{
    (void)batch;
    return lobby_member(lobby, call->player) ? LOBBY_OK : LOBBY_UNKNOWN;
}

static lobby_verdict_t change_member(call_t *call, json_t *lobby, batch_t *batch)
{
    (void)batch;
    return lobby_change_member(lobby, call->player, call->body);
}

static lobby_verdict_t kick(call_t *call, json_t *lobby, batch_t *batch)
{
    const char *target = text_in(call->body, "player");
    if (text_equal(target, call->player))
        return leave(call, lobby, batch);
    lobby_verdict_t verdict = lobby_kick(lobby, call->player, target);
    if (verdict == LOBBY_OK)
        batch_remove(batch, (store_key_t){LOBBY_MEMBER_SHELF, target}, STORE_ANY_VERSION);
    return verdict;
}

static json_t *launch_request(const json_t *lobby)
{
    json_t *context =
        json_pack("{sOsO}", "lobby", json_object_get(lobby, "id"), "metadata", json_object_get(lobby, "metadata"));
    char *text = json_dumps(context, JSON_COMPACT);
    json_t *request = JSON_EXTEND(FIELDS_PICK(lobby, "fleet", "version"), {"players", lobby_party(lobby)},
                                  {"mode", json_string("new")}, {"context", json_string(text)});
    free(text);
    json_decref(context);
    return request;
}

static lobby_verdict_t launch(call_t *call, json_t *lobby, batch_t *batch)
{
    visit_t *visit = call->work;
    lobby_verdict_t verdict = lobby_may_launch(lobby, call->player);
    if (verdict != LOBBY_OK)
        return verdict == LOBBY_LAUNCHING ? LOBBY_OK : verdict; /* so that a lost answer can be asked for again */
    json_t *refusal = seating_check_version(call->gate, text_in(lobby, "fleet"), text_in(lobby, "version"));
    if (refusal) {
        lobby_set_outcome(lobby, refusal);
        json_decref(refusal);
        return LOBBY_OK;
    }
    visit->errand = errands_add(batch, &launch_errand, launch_request(lobby), json_string(visit->id));
    const char *attempt = text_in(json_object_get(visit->errand, "request"), "attempt");
    if (lobby_begin_launch(lobby, attempt, clock_unix_ms() + ERRAND_LIFETIME_MS) != LOBBY_OK)
        batch->has_failed = true;
    return LOBBY_OK;
}

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A route's handler, and the step that follows once the player is known. */
#define ACTION(name, ...)                                                                                              \
    static const action_t name##_action = {__VA_ARGS__};                                                               \
    static void name##_step(call_t *call)                                                                              \
    {                                                                                                                  \
        begin(call, &name##_action);                                                                                   \
    }                                                                                                                  \
    static void name##_route(http_request_t *request, void *gate)                                                      \
    {                                                                                                                  \
        with_player(gate, request, name##_action.fields, sizeof(visit_t), name##_step);                                \
    }

ACTION(create, FIELDS("fleet", "version", "size", "private", "metadata", "character", "latency"), create, 201,
       .creates = true, .enters = true)
ACTION(join_by_code, FIELDS("code", "version", "character", "latency"), join, 200, .enters = true, .takes_code = true)
ACTION(join, FIELDS("version", "character", "latency"), join, 200, .enters = true)
ACTION(show, FIELDS(NULL), show, .status = 200)
ACTION(change, FIELDS("metadata", "size", "private", "owner"), change, .status = 200)
ACTION(change_member, FIELDS("ready", "metadata", "character", "latency"), change_member, .status = 200)
ACTION(leave, FIELDS(NULL), leave, .status = 204)
ACTION(kick, FIELDS("player"), kick, 200, .takes_player = true)
ACTION(launch, FIELDS(NULL), launch, .status = 200)

static const http_route_t routes[] = {
    {"GET", "/v1/lobbies", lobby_list, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies", create_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/join", join_by_code_route, HTTP_SCOPE_OPEN},
    {"GET", "/v1/lobbies/:id", show_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/:id/join", join_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/:id/leave", leave_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/:id/settings", change_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/:id/me", change_member_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/:id/kick", kick_route, HTTP_SCOPE_OPEN},
    {"POST", "/v1/lobbies/:id/launch", launch_route, HTTP_SCOPE_OPEN},
};

const gate_part_t lobbies_part = {.routes = routes, .route_count = COUNT_OF(routes)};
