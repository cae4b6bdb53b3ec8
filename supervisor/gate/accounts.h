/* Accounts, and the keys that all gates on one store share. An account is stored under its player's id as
 * {name, authority, created_at_ms, characters: [{id, name}], subject?, suspension?: {reason?, until_ms?}}. */
#pragma once

#include "gate/call.h"
#include "gate/tokens.h"

#define ACCOUNT_SHELF "accounts"

enum {
    ACCOUNT_MAX_NAME_BYTES = 64
};

typedef struct {
    token_key_t tokens;
    token_key_t devices; /* turns a device's secret into its player's id */
} account_keys_t;

/* NULL until the store has answered for the first time. */
const account_keys_t *accounts_keys(const gate_t *gate);

bool account_is_suspended(const json_t *account, int64_t now_unix_ms);

/* Reads the body's `name`. False, having replied, if it is refused. */
bool account_read_name(call_t *call, bool is_required, const char **name);

/* Edits `account`, a copy that is {} if there is none; or replies and returns false. It runs again if another change
 * came first. */
typedef bool account_edit_t(call_t *call, json_t *account);

/* Changes the account of call->player, and then runs `done` with the result in call->account; or replies. */
void account_change(call_t *call, account_edit_t *edit, call_step_t *done);

extern const gate_part_t accounts_part, sign_in_part, characters_part, players_part;
