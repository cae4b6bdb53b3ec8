#include "gate/call.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/accounts.h"
#include "gate/front.h"
#include "gate/store.h"
#include "http/json.h"

typedef struct {
    call_t call;
    call_step_t *step;
    alignas(max_align_t) char work[]; /* and after it the id */
} whole_call_t;

static void on_caller_gone(void *context)
{
    ((call_t *)context)->request = NULL;
}

call_t *call_begin(gate_t *gate, http_request_t *request, const char *const *known_fields, size_t work_size)
{
    json_t *body = http_body_object(request, known_fields);
    if (!body)
        return NULL;
    const char *id = http_parameter(request, "id");
    const size_t id_size = id ? strlen(id) + 1 : 0;
    whole_call_t *whole = calloc(1, sizeof *whole + work_size + id_size);
    if (!whole) {
        http_reply_json(request, 500, NULL);
        return NULL;
    }
    whole->call = (call_t){.gate = gate, .request = request, .body = json_incref(body), .work = whole->work};
    if (id)
        whole->call.id = memcpy(whole->work + work_size, id, id_size);
    gate->calls++;
    http_defer(request, on_caller_gone, &whole->call);
    return &whole->call;
}

void call_end(call_t *call)
{
    call->gate->calls--;
    json_decref(call->body);
    json_decref(call->account);
    free(call);
}

void call_reply(call_t *call, int status, json_t *body)
{
    if (!call->request)
        json_decref(body);
    else if (!body && status == 204)
        http_reply_empty(call->request, status);
    else
        http_reply_json(call->request, status, body);
    call_end(call);
}

void call_fail(call_t *call, int status, const char *code, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (status == 401 && call->request)
        http_add_header(call->request, "WWW-Authenticate", "Bearer");
    call_reply(call, status, json_error_object(code, message));
}

void reply_store_down(http_request_t *request)
{
    http_add_header(request, "Retry-After", "1");
    http_reply_error(request, 503, "store_unavailable", "the gate cannot reach its store; try again shortly");
}

void call_fail_store(call_t *call)
{
    if (call->request)
        reply_store_down(call->request);
    call_end(call);
}

void call_fail_suspended(call_t *call, const json_t *account)
{
    const char *reason = json_string_value(json_object_get(json_object_get(account, "suspension"), "reason"));
    call_fail(call, 403, "suspended", "this account is suspended%s%s", reason ? ": " : "", reason ? reason : "");
}

bool call_owns_character(const call_t *call, const char *character)
{
    const json_t *characters = json_object_get(call->account, "characters");
    for (size_t i = 0; character && i < json_array_size(characters); i++)
        if (text_equal(json_string_value(json_object_get(json_array_get(characters, i), "id")), character))
            return true;
    return false;
}

static void on_account(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    whole_call_t *whole = context;
    call_t *call = &whole->call;
    if (result != STORE_DONE) {
        call_fail_store(call);
    } else if (!records->value) {
        call_fail(call, 401, "unauthorized", "this account no longer exists; sign in again");
    } else if (account_is_suspended(records->value, clock_unix_ms())) {
        call_fail_suspended(call, records->value);
    } else {
        call->account = json_incref(records->value);
        whole->step(call);
    }
}

static bool identify(gate_t *gate, http_request_t *request, char player[PLAYER_ID_SIZE], int64_t *expires_unix_ms)
{
    const account_keys_t *keys = accounts_keys(gate);
    const char *token = front_bearer(request);
    if (token && !keys) {
        reply_store_down(request);
        return false;
    }
    const token_verdict_t verdict =
        token ? token_check(&keys->tokens, token, clock_unix_ms(), player, PLAYER_ID_SIZE, expires_unix_ms)
              : TOKEN_FORGED;
    if (verdict == TOKEN_GOOD)
        return true;
    http_add_header(request, "WWW-Authenticate", token ? "Bearer error=\"invalid_token\"" : "Bearer");
    if (verdict == TOKEN_EXPIRED)
        http_reply_error(request, 401, "token_expired", "the token has expired; sign in again");
    else
        http_reply_error(request, 401, "unauthorized", "%s; sign in, and send \"Authorization: Bearer TOKEN\"",
                         token ? "the token is not a player's" : "this route needs a player's token");
    return false;
}

void with_player(gate_t *gate, http_request_t *request, const char *const *known_fields, size_t work_size,
                 call_step_t *step)
{
    char player[PLAYER_ID_SIZE] = "";
    int64_t expires_unix_ms = 0;
    if (!identify(gate, request, player, &expires_unix_ms) ||
        !front_allows(gate, request, LIMIT_PLAYER, front_text_hash(gate, player)))
        return;
    call_t *call = call_begin(gate, request, known_fields, work_size);
    if (!call)
        return;
    memcpy(call->player, player, sizeof player);
    call->token_expires_unix_ms = expires_unix_ms;
    ((whole_call_t *)call)->step = step;
    store_get(gate->store, &(store_key_t){ACCOUNT_SHELF, player}, 1, on_account, call);
}
