/* A hosted game that has its own seats held, and times filling them in turn with a bare atomic add. */
#include "paddock.h"

#include "support/caller.h"
#include "support/probe.h"

#include <stdatomic.h>

enum {
    SEATS = 64,
    ADDS = 4096
};

static paddock_t pd;
static paddock_event_t event;
static caller_t caller;
static char tickets[SEATS][PDK_TICKET_LENGTH];

static void await_event(int type)
{
    while (paddock_wait(&pd, &event, -1) <= 0 || event.type != type)
        continue;
}

static void hold_every_seat(void)
{
    caller_prepare(&caller, "POST", "/v1/allocations", "{\"fleet\": \"arena\", \"wait_ms\": 30000}");
    caller_send(&caller);
    caller_expect(&caller, 201);
    await_event(PADDOCK_EVENT_ALLOCATED);
    for (int seat = 0; seat < SEATS; seat++) {
        char path[128], body[128];
        snprintf(path, sizeof path, "/v1/allocations/%s/seats", event.allocation);
        snprintf(body, sizeof body, "{\"players\": [\"steam:765611980000000%02d\"]}", seat);
        caller_prepare(&caller, "POST", path, body);
        caller_send(&caller);
        caller_expect(&caller, 201);
        memcpy(tickets[seat], pdk_seat(&pd, 0, (uint32_t)seat)->holder.ticket, PDK_TICKET_LENGTH);
    }
}

static void time_adds(_Atomic int64_t *word)
{
    const int64_t began_ns = probe_now_ns();
    for (int i = 0; i < ADDS; i++)
        atomic_fetch_add(word, 1);
    probe_sample("floor", (double)(probe_now_ns() - began_ns) / ADDS);
}

/* Afterwards it turns the seats back into holds, which no real game may do. */
static void time_admissions(void)
{
    static paddock_admission_t admissions[SEATS];
    const int64_t began_ns = probe_now_ns();
    for (int seat = 0; seat < SEATS; seat++) {
        const paddock_join_t join = {.ticket = tickets[seat], .ticket_size = PDK_TICKET_LENGTH};
        if (paddock_admit(&pd, &join, &admissions[seat]) < 0)
            probe_fail("a ticket was refused");
    }
    probe_sample("admit", (double)(probe_now_ns() - began_ns) / SEATS);
    for (uint32_t seat = 0; seat < SEATS; seat++)
        pdk_store64(&pdk_seat(&pd, 0, seat)->word, pdk_seat_in_state(admissions[seat].connection, PADDOCK_SEAT_HELD));
}

int main(int argc, char **argv)
{
    const char *socket_path = getenv("BENCH_SOCKET");
    if (argc != 2 || !socket_path || paddock_open(&pd) != PADDOCK_HOSTED || paddock_seats(&pd) != SEATS)
        probe_fail("usage, as the command of a fleet with 64 seats: admit BATCHES");
    _Atomic int64_t *word = mmap(NULL, sizeof *word, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    probe_require(word != MAP_FAILED, "map a word");
    paddock_ready(&pd);
    caller_connect(&caller, socket_path);
    hold_every_seat();
    for (long left = probe_number(argv[1]); left > 0; left--) {
        time_adds(word);
        time_admissions();
    }
    fflush(stdout);

    paddock_end(&pd, event.allocation); /* being ready again says that the samples are in the log */
    await_event(PADDOCK_EVENT_STOP);
    return 0;
}
