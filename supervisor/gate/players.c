/* /v1/players: what a backend may see of an account, and do to it. */
#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/text.h"
#include "gate/accounts.h"
#include "gate/lobbies.h"
#include "gate/search_cancel.h"
#include "gate/streams.h"
#include "http/json.h"

enum {
    MAX_REASON_BYTES = 512
};

typedef struct {
    const char *reason;
    int64_t duration_ms;
} suspension_t;

static void refuse_player(call_t *call)
{
    call_fail(call, 404, "unknown_player", "there is no player %.64s", call->id);
}

static bool require_account(call_t *call, json_t *account)
{
    if (json_object_size(account) > 0)
        return true;
    refuse_player(call);
    return false;
}

static void show_account(call_t *call)
{
    const bool is_suspended = account_is_suspended(call->account, clock_unix_ms());
    call_reply(call, 200,
               JSON_EXTEND(json_copy(call->account), {"player", json_string(call->player)},
                           {"suspended", json_boolean(is_suspended)}));
}

static bool suspend(call_t *call, json_t *account)
{
    if (!require_account(call, account))
        return false;
    const suspension_t *wanted = call->work;
    const int64_t until_ms = wanted->duration_ms ? clock_unix_ms() + wanted->duration_ms : 0;
    json_object_set_new(account, "suspension",
                        JSON_OBJECT_OF({"reason", json_optional_text(wanted->reason ? wanted->reason : "")},
                                       {"until_ms", json_optional_integer(until_ms)}));
    return true;
}

static void on_search_cancelled(void *call, cancel_result_t result)
{
    if (result == CANCEL_FAILED)
        call_fail_store(call);
    else
        show_account(call);
}

static void cancel_search(call_t *call)
{
    search_cancel(call->gate, call->player, NULL, on_search_cancelled, call);
}

/* The lobby goes first, or its owner could enter the player in a new search. */
static void on_suspended(call_t *call)
{
    log_info("player %s is suspended", call->player);
    streams_dismiss(call->gate, call->player);
    lobbies_expel(call, cancel_search);
}

static bool reinstate(call_t *call, json_t *account)
{
    json_object_del(account, "suspension");
    return require_account(call, account);
}

static void change_player(call_t *call, account_edit_t *edit, call_step_t *done)
{
    if (!call)
        return;
    text_make_printable(call->player, sizeof call->player, call->id, strlen(call->id), "");
    if (text_equal(call->player, call->id))
        account_change(call, edit, done);
    else
        refuse_player(call);
}

static void get_player(http_request_t *request, void *gate)
{
    change_player(call_begin(gate, request, NULL, 0), require_account, show_account);
}

static void put_suspension(http_request_t *request, void *gate)
{
    static const char *const fields[] = {"reason", "duration_ms", NULL};
    call_t *call = call_begin(gate, request, fields, sizeof(suspension_t));
    if (!call)
        return;
    suspension_t *wanted = call->work;
    problem_t problem;
    if (json_read_text(call->body, "reason", FIELD_OPTIONAL, MAX_REASON_BYTES, &wanted->reason, &problem) < 0 ||
        json_read_integer(call->body, "duration_ms", FIELD_OPTIONAL, 1, DURATION_MAX_MS, &wanted->duration_ms,
                          &problem) < 0)
        call_fail(call, 400, "invalid_request", "%s", problem.text);
    else
        change_player(call, suspend, on_suspended);
}

static void delete_suspension(http_request_t *request, void *gate)
{
    change_player(call_begin(gate, request, NULL, 0), reinstate, show_account);
}

static const http_route_t routes[] = {
    {"GET", "/v1/players/:id", get_player, HTTP_SCOPE_FULL},
    {"PUT", "/v1/players/:id/suspension", put_suspension, HTTP_SCOPE_FULL},
    {"DELETE", "/v1/players/:id/suspension", delete_suspension, HTTP_SCOPE_FULL},
};

const gate_part_t players_part = {.routes = routes, .route_count = COUNT_OF(routes)};
