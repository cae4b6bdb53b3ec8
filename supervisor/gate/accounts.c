#include "gate/accounts.h"

#include <nettle/base16.h>
#include <stdlib.h>

#include "base/text.h"
#include "gate/store.h"
#include "http/json.h"
#include "os/random.h"

enum {
    KEY_BYTES = 32,
    MAX_CHANGE_TRIES = 64,
};

static const store_key_t keys_key = {"keys", "gate"};
static const struct timeval soon = {.tv_usec = 50000}, later = {.tv_sec = 2};

struct accounts {
    gate_t *gate;
    struct event *refresh;
    json_t *secrets; /* as stored; NULL until they are known */
    account_keys_t keys;
};

typedef struct {
    call_t *call;
    account_edit_t *edit;
    call_step_t *done;
    int tries;
} change_t;

/* ---- keys */

static json_t *new_secret(void)
{
    uint8_t bytes[KEY_BYTES];
    char text[2 * KEY_BYTES];
    random_bytes(bytes, sizeof bytes);
    base16_encode_update(text, sizeof bytes, bytes);
    return json_stringn(text, sizeof text);
}

static void adopt_secrets(struct accounts *accounts, json_t *secrets)
{
    const char *tokens = json_string_value(json_object_get(secrets, "tokens"));
    const char *devices = json_string_value(json_object_get(secrets, "devices"));
    if (!tokens || !devices)
        return;
    accounts->keys = (account_keys_t){token_key(tokens), token_key(devices)};
    json_incref(secrets);
    json_decref(accounts->secrets);
    accounts->secrets = secrets;
}

static void on_secrets_offered(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    struct accounts *accounts = context;
    evtimer_add(accounts->refresh, result == STORE_DOWN ? &soon : &(struct timeval){0});
}

/* They are read again and again, so that gates agree even after their store has been emptied or replaced. */
static void on_secrets(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    struct accounts *accounts = context;
    if (result == STORE_DONE && records->value) {
        adopt_secrets(accounts, records->value);
    } else if (result == STORE_DONE) {
        json_t *offer = accounts->secrets ? json_incref(accounts->secrets)
                                          : JSON_OBJECT_OF({"tokens", new_secret()}, {"devices", new_secret()});
        store_commit(accounts->gate->store, &(store_write_t){.key = keys_key, .value = offer}, 1, on_secrets_offered,
                     accounts);
        json_decref(offer);
        return;
    }
    evtimer_add(accounts->refresh, accounts->secrets ? &later : &soon);
}

static void on_refresh(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct accounts *accounts = context;
    store_get(accounts->gate->store, &keys_key, 1, on_secrets, accounts);
}

const account_keys_t *accounts_keys(const gate_t *gate)
{
    return gate->accounts->secrets ? &gate->accounts->keys : NULL;
}

/* ---- accounts */

bool account_is_suspended(const json_t *account, int64_t now_unix_ms)
{
    const json_t *suspension = json_object_get(account, "suspension");
    const json_t *until = json_object_get(suspension, "until_ms");
    return suspension && (!json_is_integer(until) || now_unix_ms < json_integer_value(until));
}

static bool is_printable(const char *name)
{
    char printable[4 * ACCOUNT_MAX_NAME_BYTES + 1];
    text_make_printable(printable, sizeof printable, name, strlen(name), "");
    return name[strspn(name, " ")] && text_equal(printable, name);
}

bool account_read_name(call_t *call, bool is_required, const char **name)
{
    problem_t problem = {"`name` must not be blank, or hold control characters"};
    const field_need_t need = is_required ? FIELD_REQUIRED : FIELD_OPTIONAL;
    const int found = json_read_text(call->body, "name", need, ACCOUNT_MAX_NAME_BYTES, name, &problem);
    if (found == 0 || (found > 0 && is_printable(*name)))
        return true;
    call_fail(call, 400, "invalid_request", "%s", problem.text);
    return false;
}

static void read_account(change_t *change);

static void on_changed(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    change_t *change = context;
    if (result == STORE_CONFLICT && ++change->tries < MAX_CHANGE_TRIES) {
        read_account(change);
        return;
    }
    if (result == STORE_DONE)
        change->done(change->call);
    else
        call_fail_store(change->call);
    free(change);
}

static void on_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    change_t *change = context;
    call_t *call = change->call;
    if (result != STORE_DONE) {
        on_changed(change, STORE_DOWN, 0);
        return;
    }
    json_decref(call->account);
    call->account = records->value ? json_deep_copy(records->value) : json_object();
    if (!call->account) {
        on_changed(change, STORE_DOWN, 0);
    } else if (!change->edit(call, call->account)) {
        free(change);
    } else if (json_equal(call->account, records->value)) {
        on_changed(change, STORE_DONE, records->version);
    } else {
        const store_write_t write = {{ACCOUNT_SHELF, call->player}, records->version, .value = call->account};
        store_commit(call->gate->store, &write, 1, on_changed, change);
    }
}

static void read_account(change_t *change)
{
    store_get(change->call->gate->store, &(store_key_t){ACCOUNT_SHELF, change->call->player}, 1, on_read, change);
}

void account_change(call_t *call, account_edit_t *edit, call_step_t *done)
{
    change_t *change = malloc(sizeof *change);
    if (!change) {
        call_reply(call, 500, NULL);
        return;
    }
    *change = (change_t){.call = call, .edit = edit, .done = done};
    read_account(change);
}

static int start(gate_t *gate, problem_t *problem)
{
    struct accounts *accounts = calloc(1, sizeof *accounts);
    struct event *refresh = accounts ? evtimer_new(gate->base, on_refresh, accounts) : NULL;
    if (!refresh) {
        free(accounts);
        return problem_set(problem, "out of memory");
    }
    *accounts = (struct accounts){.gate = gate, .refresh = refresh};
    gate->accounts = accounts;
    on_refresh(-1, 0, accounts);
    return 0;
}

static void stop(gate_t *gate)
{
    event_free(gate->accounts->refresh);
    json_decref(gate->accounts->secrets);
    free(gate->accounts);
}

const gate_part_t accounts_part = {.start = start, .stop = stop};
