/* game.c for `sdk: gsdk`, speaking as the C++ SDK does. It hosts one match, so its successor reports that match's end.
 */
#include "support/caller.h"
#include "support/probe.h"
#include "support/stamps.h"

#include <stdio.h>
#include <string.h>

static void send_heartbeat(caller_t *sdk, const char *state)
{
    char path[128], body[128];
    snprintf(path, sizeof path, "/v1/sessionHosts/%s", probe_setting("PADDOCK_SERVER"));
    snprintf(body, sizeof body, "{\"CurrentGameState\":\"%s\",\"CurrentGameHealth\":\"Healthy\"}", state);
    caller_prepare(sdk, "PATCH", path, body);
    caller_send(sdk);
}

static bool is_told_to(const caller_t *sdk, const char *operation)
{
    return strstr(sdk->body, operation) != NULL;
}

int main(void)
{
    stamps_t *stamps = stamps_open(probe_setting("BENCH_STAMPS"));
    caller_t sdk = {.fd = probe_dial(probe_number(probe_setting("PADDOCK_BRIDGE_PORT")))};
    send_heartbeat(&sdk, "Initializing");
    caller_expect(&sdk, 200);
    send_heartbeat(&sdk, "StandingBy");
    stamps_note_start(stamps);
    stamps->ended++;
    for (caller_expect(&sdk, 200); is_told_to(&sdk, "Continue"); caller_expect(&sdk, 200))
        send_heartbeat(&sdk, "StandingBy");
    if (is_told_to(&sdk, "Active"))
        stamps->allocated_ns = probe_now_ns();
    while (!is_told_to(&sdk, "Terminate")) {
        probe_pause_us(1000);
        send_heartbeat(&sdk, "Active");
        caller_expect(&sdk, 200);
    }
    return 0;
}
