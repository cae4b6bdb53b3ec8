/* game.c for `sdk: agones`: it watches over REST, and keeps a gRPC connection so that its bridge has the cost of both.
 */
#include "support/caller.h"
#include "support/probe.h"
#include "support/stamps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void open_grpc(void)
{
    static const char greeting[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"; /* and empty settings */
    const int fd = probe_dial(probe_number(probe_setting("AGONES_SDK_GRPC_PORT")));
    char answer[64];
    probe_require(write(fd, greeting, sizeof greeting - 1) > 0 && read(fd, answer, sizeof answer) > 0, "speak HTTP/2");
}

static void say_ready(caller_t *sdk)
{
    caller_prepare(sdk, "POST", "/ready", "{}");
    caller_send(sdk);
    caller_expect(sdk, 200);
}

int main(void)
{
    stamps_t *stamps = stamps_open(probe_setting("BENCH_STAMPS"));
    const long port = probe_number(probe_setting("AGONES_SDK_HTTP_PORT"));
    caller_t sdk = {.fd = probe_dial(port)}, watch = {.fd = probe_dial(port)};
    open_grpc();
    caller_prepare(&watch, "GET", "/watch/gameserver", "");
    caller_send(&watch);
    say_ready(&sdk);
    stamps_note_start(stamps);

    FILE *lines = fdopen(watch.fd, "r");
    probe_require(lines != NULL, "read the watch");
    bool in_match = false;
    while (fgets(watch.reply, sizeof watch.reply, lines)) {
        if (!in_match && strstr(watch.reply, "\"state\":\"Allocated\"")) {
            stamps->allocated_ns = probe_now_ns();
            in_match = true;
        } else if (in_match && strstr(watch.reply, "\"paddock/released\"")) {
            say_ready(&sdk);
            stamps->ended++;
            in_match = false;
        }
    }
    return 0;
}
