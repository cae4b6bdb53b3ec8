#include "gate/lobby_records.h"

#include <ctype.h>
#include <event2/util.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/errands.h"
#include "gate/fields.h"
#include "gate/lobbies.h"
#include "gate/seating.h"
#include "http/json.h"

enum {
    LAUNCH_PATIENCE_MS = 5 * 60 * 1000,
    MAX_SHARE_TRIES = 20,
};

void lobby_code_new(char code[LOBBY_CODE_SIZE])
{
    static const char letters[] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"; /* Crockford's: 60 bits in twelve */
    unsigned char bytes[LOBBY_CODE_SIZE];
    evutil_secure_rng_get_bytes(bytes, sizeof bytes);
    for (size_t i = 0; i < LOBBY_CODE_SIZE - 1; i++)
        code[i] = i % 5 == 4 ? '-' : letters[bytes[i] % 32];
    code[LOBBY_CODE_SIZE - 1] = '\0';
}

void lobby_id_for_code(const char *code, char id[LOBBY_ID_SIZE])
{
    unsigned char plain[LOBBY_CODE_SIZE], hash[SHA256_DIGEST_LENGTH];
    size_t length = 0;
    for (; *code && length < sizeof plain; code++) {
        int letter = toupper((unsigned char)*code);
        if (letter != '-' && letter != ' ')
            plain[length++] = letter == 'O' ? '0' : letter == 'I' || letter == 'L' ? '1' : letter;
    }
    SHA256(plain, length, hash);
    id_spell(id, hash);
}

json_t *lobby_from_record(const gate_t *gate, const store_record_t *record)
{
    json_t *lobby = json_deep_copy(record->value);
    lobby_age(lobby, clock_unix_ms(), gate->config->lobby_timeout_ms);
    if (!lobby_is_empty(lobby))
        return lobby;
    json_decref(lobby);
    return NULL;
}

/* To the members of `audience`, except those of `told`. */
static void hint(batch_t *batch, const json_t *lobby, const json_t *audience, const json_t *told)
{
    size_t index;
    json_t *member;
    json_array_foreach (json_object_get(audience, "members"), index, member)
        if (!lobby_member(told, text_in(member, "player")))
            batch_hint(batch, text_in(member, "player"),
                       JSON_EXTEND(FIELDS_PICK(lobby, "id", "revision"), {"type", json_string("lobby")}));
}

void lobby_save(const gate_t *gate, batch_t *batch, const store_record_t *record, json_t *lobby)
{
    store_key_t key = {LOBBY_SHELF, text_in(lobby, "id")};
    if (lobby_is_empty(lobby))
        batch_remove(batch, key, record->version);
    else
        batch_put(batch, key, record->version, json_incref(lobby), gate->config->lobby_timeout_ms);
    if (integer_in(lobby, "revision") != integer_in(record->value, "revision")) {
        hint(batch, lobby, lobby, NULL);
        hint(batch, lobby, record->value, lobby);
    }
}

void lobby_refuse(call_t *call, lobby_verdict_t verdict)
{
    static const struct {
        int status;
        const char *code, *message;
    } refusals[] = {
        [LOBBY_UNKNOWN] = {404, "unknown_lobby", "There is no such lobby, or you are not in it."},
        [LOBBY_NOT_OWNER] = {403, "not_owner", "Only the lobby's owner may do that."},
        [LOBBY_UNKNOWN_MEMBER] = {404, "unknown_member", "That player is not in the lobby."},
        [LOBBY_FULL] = {409, "lobby_full", "The lobby is full."},
        [LOBBY_KICKED] = {403, "kicked", "The owner removed you from this lobby."},
        [LOBBY_OTHER_VERSION] = {409, "version_mismatch", "The lobby is for another version of the game."},
        [LOBBY_LAUNCHING] = {409, "launching", "The lobby is being launched."},
        [LOBBY_NOT_READY] = {409, "not_ready", "Not every member is ready."},
        [LOBBY_TOO_SMALL] = {409, "size_too_small", "The lobby has more members than that."},
        [LOBBY_BAD_METADATA] = {400, "invalid_metadata",
                                "metadata is an object of strings: as JSON, at most 4096 bytes for a lobby and 1024 "
                                "for a member."},
        [LOBBY_TOO_MANY] = {429, "too_many_lobbies", "There are as many lobbies as the gate takes."},
        [LOBBY_NO_MEMORY] = {503, "out_of_memory", "The gate is short of memory."},
    };
    call_fail(call, refusals[verdict].status, refusals[verdict].code, "%s", refusals[verdict].message);
}

bool lobby_check_caller(call_t *call)
{
    problem_t problem;
    const char *character = NULL;
    if (json_read_text(call->body, "character", FIELD_OPTIONAL, PLAYER_ID_SIZE - 1, &character, &problem) < 0 ||
        seating_check_latency(json_object_get(call->body, "latency"), &problem) < 0) {
        call_fail(call, 400, "invalid_request", "%s", problem.text);
        return false;
    }
    if (character && !call_owns_character(call, character)) {
        call_fail(call, 403, "unknown_character", "You have no such character.");
        return false;
    }
    return true;
}

typedef struct {
    call_t *call;
    party_found_t *found;
} finding_t;

/* Takes over `players`. */
static void hand_over(call_t *call, party_found_t *found, json_t *players, const char *lobby)
{
    json_t *own = FIELDS_PICK(call->body, "character", "latency");
    bool is_applied = false;
    size_t index;
    json_t *player;
    json_array_foreach (players, index, player)
        if (text_in_is(player, "player", call->player))
            is_applied = json_object_update(player, own) == 0;
    if (is_applied)
        found(call, players, lobby);
    else
        lobby_refuse(call, LOBBY_NO_MEMORY);
    json_decref(own);
    json_decref(players);
}

static void on_party_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    finding_t finding = *(finding_t *)context;
    call_t *call = finding.call;
    free(context);
    if (result != STORE_DONE) {
        call_fail_store(call);
        return;
    }
    json_t *lobby = lobby_from_record(call->gate, records);
    const char *version = json_string_value(json_object_get(call->body, "version"));
    lobby_verdict_t verdict = lobby_may_lead(lobby, call->player);
    if (verdict == LOBBY_OK && version && !text_in_is(lobby, "version", version))
        verdict = LOBBY_OTHER_VERSION;
    if (verdict == LOBBY_OK)
        hand_over(call, finding.found, lobby_party(lobby), text_in(lobby, "id"));
    else
        lobby_refuse(call, verdict);
    json_decref(lobby);
}

void lobbies_find_party(call_t *call, party_found_t *found)
{
    problem_t problem;
    const char *id = NULL;
    if (json_read_text(call->body, "lobby", FIELD_OPTIONAL, LOBBY_ID_SIZE - 1, &id, &problem) < 0) {
        call_fail(call, 400, "invalid_request", "%s", problem.text);
        return;
    }
    if (!lobby_check_caller(call))
        return;
    if (!id || !*id) {
        hand_over(call, found, json_pack("[{ss}]", "player", call->player), NULL);
        return;
    }
    finding_t *finding = malloc(sizeof *finding);
    if (!finding) {
        lobby_refuse(call, LOBBY_NO_MEMORY);
        return;
    }
    *finding = (finding_t){call, found};
    store_get(call->gate->store, &(store_key_t){LOBBY_SHELF, id}, 1, on_party_read, finding);
}

/* Only while the lobby's launch is this `attempt`, which is "" for none. */
static bool record_outcome(gate_t *gate, batch_t *batch, const store_record_t *record, const char *attempt,
                           json_t *outcome)
{
    json_t *lobby = lobby_from_record(gate, record);
    bool is_awaited = lobby && text_in_is(json_object_get(lobby, "launch"), "attempt", attempt);
    if (is_awaited) {
        lobby_set_outcome(lobby, outcome);
        lobby_save(gate, batch, record, lobby);
    }
    json_decref(lobby);
    return is_awaited;
}

static const char *attempt_of(const json_t *errand)
{
    return text_in(json_object_get(errand, "request"), "attempt");
}

static bool is_launch_awaited(gate_t *gate, json_t *errand, const store_record_t *subject)
{
    json_t *lobby = lobby_from_record(gate, subject);
    bool is_awaited = text_in_is(json_object_get(lobby, "launch"), "attempt", attempt_of(errand));
    json_decref(lobby);
    return is_awaited;
}

static bool settle_launch(gate_t *gate, json_t *errand, const store_record_t *subject, json_t *outcome, batch_t *batch)
{
    return record_outcome(gate, batch, subject, attempt_of(errand), outcome);
}

const errand_kind_t launch_errand = {.name = "launch",
                                     .patience_ms = LAUNCH_PATIENCE_MS,
                                     .shelf = LOBBY_SHELF,
                                     .is_awaited = is_launch_awaited,
                                     .settle = settle_launch};

typedef struct {
    gate_t *gate;
    char id[LOBBY_ID_SIZE];
    json_t *outcome;
    int tries;
} sharing_t;

static store_read_t on_sharing_read;

static void on_shared(void *context, store_result_t result, uint64_t version)
{
    (void)version;
    sharing_t *sharing = context;
    if (result == STORE_CONFLICT && sharing->tries++ < MAX_SHARE_TRIES) {
        store_get(sharing->gate->store, &(store_key_t){LOBBY_SHELF, sharing->id}, 1, on_sharing_read, sharing);
        return;
    }
    json_decref(sharing->outcome);
    free(sharing);
}

static void on_sharing_read(void *context, store_result_t result, const store_record_t *records, size_t count)
{
    (void)count;
    sharing_t *sharing = context;
    batch_t batch = {0};
    if (result == STORE_DONE && !json_equal(json_object_get(records[0].value, "outcome"), sharing->outcome) &&
        record_outcome(sharing->gate, &batch, records, "", sharing->outcome))
        batch_commit(&batch, sharing->gate, on_shared, sharing);
    else
        on_shared(sharing, STORE_DONE, 0);
}

void lobbies_share_outcome(gate_t *gate, const char *lobby, json_t *outcome)
{
    sharing_t *sharing = malloc(sizeof *sharing);
    if (!sharing)
        return;
    *sharing = (sharing_t){.gate = gate, .outcome = json_incref(outcome)};
    text_copy(sharing->id, sizeof sharing->id, lobby);
    store_get(gate->store, &(store_key_t){LOBBY_SHELF, sharing->id}, 1, on_sharing_read, sharing);
}
