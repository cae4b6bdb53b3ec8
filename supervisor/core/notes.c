/* Names and words. */
#include "core/internal.h"

#include <stdarg.h>
#include <stdio.h>

void note_that(core_t *core, note_t note, const char *format, ...)
{
    char message[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    note.message = message;
    if (note.server)
        note.fleet = note.server->fleet;
    EFFECT(core, note, &note);
}

/* Every step is one to one on 50 bits, so ids are as unique as serials, and neighbours do not look alike. */
void name_server(char id[SERVER_ID_SIZE], const char *fleet, uint64_t serial)
{
    static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";
    const uint64_t mask = (UINT64_C(1) << 50) - 1;
    uint64_t bits = serial & mask;
    for (int round = 0; round < 2; round++) {
        bits = bits * UINT64_C(0x9e3779b97f4a7c15) & mask;
        bits ^= bits >> 25;
    }
    char suffix[11] = "";
    for (int i = 0; i < 10; i++, bits >>= 5)
        suffix[i] = digits[bits & 31];
    snprintf(id, SERVER_ID_SIZE, "%s-%s", fleet, suffix);
}

/* A version 4 UUID, which is what PlayFab's SDKs expect of a session. The game waits for it, and printf is slow. */
void name_allocation(core_t *core, char id[ALLOCATION_ID_SIZE])
{
    const uint64_t high = (core->effects->random(core->context) & ~UINT64_C(0xf000)) | 0x4000;
    const uint64_t low = core->effects->random(core->context) >> 2 | UINT64_C(1) << 63;
    for (int digit = 0; digit < 32; digit++) {
        if (digit == 8 || digit == 12 || digit == 16 || digit == 20)
            *id++ = '-';
        *id++ = "0123456789abcdef"[(digit < 16 ? high : low) >> (60 - digit % 16 * 4) & 15];
    }
    *id = '\0';
}

const char *server_state_name(server_state_t state)
{
    static const char *const names[SERVER_STATE_COUNT] = {
        [SERVER_STARTING] = "starting", [SERVER_READY] = "ready",       [SERVER_ALLOCATED] = "allocated",
        [SERVER_RESERVED] = "reserved", [SERVER_DRAINING] = "draining", [SERVER_STOPPING] = "stopping",
        [SERVER_EXITED] = "exited",
    };
    return names[state];
}

const char *exit_cause_name(exit_cause_t cause)
{
    static const char *const names[EXIT_CAUSE_COUNT] = {
        [EXIT_CAUSE_STOPPED] = "stopped",
        [EXIT_CAUSE_FINISHED] = "finished",
        [EXIT_CAUSE_UNKNOWN] = "unknown",
        [EXIT_CAUSE_CRASHED] = "crashed",
        [EXIT_CAUSE_OUT_OF_MEMORY] = "out_of_memory",
        [EXIT_CAUSE_NEVER_READY] = "never_ready",
        [EXIT_CAUSE_HUNG] = "hung",
        [EXIT_CAUSE_DAMAGED_CELL] = "damaged_cell",
    };
    return names[cause];
}

const char *note_type_name(note_type_t type)
{
    static const char *const names[NOTE_TYPE_COUNT] = {
        [NOTE_SERVER_STARTED] = "server_started",
        [NOTE_SERVER_READY] = "server_ready",
        [NOTE_SERVER_DRAINING] = "server_draining",
        [NOTE_SERVER_UNDRAINED] = "server_undrained",
        [NOTE_SERVER_STOPPING] = "server_stopping",
        [NOTE_SERVER_EXITED] = "server_exited",
        [NOTE_ALLOCATED] = "allocated",
        [NOTE_RELEASED] = "released",
        [NOTE_ENDED] = "ended",
        [NOTE_FLEET_BLOCKED] = "fleet_blocked",
        [NOTE_PORT_SKIPPED] = "port_skipped",
        [NOTE_ROLLOUT_STARTED] = "rollout_started",
        [NOTE_ROLLOUT_STALLED] = "rollout_stalled",
        [NOTE_ROLLOUT_FINISHED] = "rollout_finished",
    };
    return names[type];
}

void core_describe_problem(const fleet_t *fleet, char *text, size_t size)
{
    const uint32_t revision = fleet->current->saved.number;
    if (fleet->saved.stalled)
        snprintf(text, size, "revision %u is stalled until the next reload or restart: its server %s", revision,
                 fleet->failure.of_new_revision ? fleet->failure.text : "failed");
    else if (fleet->failure.of_new_revision)
        snprintf(text, size, "revision %u is stalled: its server %s", revision, fleet->failure.text);
    else if (!fleet->obstacle[0] && fleet->failure.text[0])
        snprintf(text, size, "a server %s", fleet->failure.text);
    else
        snprintf(text, size, "%s", fleet->obstacle);
}
