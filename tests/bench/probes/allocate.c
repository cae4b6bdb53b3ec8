/* Times allocations, from the request until a sleeping game has the event, in turn with a bare round trip.
 * It takes SAMPLES of each; with a file in place of "-", it goes on until those stamps have SAMPLES starts.
 * With $BENCH_TCP_FLOOR the round trip is over loopback TCP. */
#include "support/caller.h"
#include "support/probe.h"
#include "support/stamps.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_HOSTS = 4,
    FALL_ASLEEP_US = 300
};

typedef struct {
    const char *series;
    caller_t caller;
    stamps_t *stamps;
} host_t;

static void make_tcp_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    probe_require(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
                      getsockname(listener, (struct sockaddr *)&address, &size) == 0,
                  "listen on loopback");
    ends[0] = probe_dial(ntohs(address.sin_port));
    ends[1] = accept(listener, NULL, NULL);
    probe_require(ends[1] >= 0, "accept");
    close(listener);
}

/* The other end exits when this one is closed. */
static int start_echo(void)
{
    int ends[2];
    if (getenv("BENCH_TCP_FLOOR"))
        make_tcp_pair(ends);
    else
        probe_require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "make a socket pair");
    const pid_t pid = fork();
    probe_require(pid >= 0, "fork");
    close(ends[pid ? 1 : 0]);
    if (pid)
        return ends[0];
    char bytes[1024];
    for (;;) {
        const ssize_t size = read(ends[1], bytes, sizeof bytes);
        if (size <= 0 || write(ends[1], bytes, (size_t)size) != size)
            _exit(0);
    }
}

static int64_t time_round_trip(caller_t *echo)
{
    probe_pause_us(FALL_ASLEEP_US);
    const int64_t began_ns = probe_now_ns();
    caller_send(echo);
    probe_require(read(echo->fd, echo->reply, sizeof echo->reply) > 0, "read the echo");
    return probe_now_ns() - began_ns;
}

static int64_t time_allocation(caller_t *caller, const stamps_t *stamps)
{
    const int64_t ended = stamps->ended;
    caller_prepare_allocation(caller);
    probe_pause_us(FALL_ASLEEP_US);
    const int64_t began_ns = probe_now_ns();
    caller_send(caller);
    caller_expect(caller, 201);
    while (stamps->allocated_ns < began_ns)
        probe_await(began_ns, 100, "the game to hear of its allocation");
    const int64_t took_ns = stamps->allocated_ns - began_ns;

    caller_prepare_release(caller);
    caller_send(caller);
    caller_expect(caller, 204);
    while (stamps->ended == ended)
        probe_await(began_ns, 100, "the game to end its match");
    return took_ns;
}

int main(int argc, char **argv)
{
    const int count = (argc - 3) / 2;
    if (count < 1 || count > MAX_HOSTS)
        probe_fail("usage: allocate SAMPLES STAMPS|- SOCKET STAMPS [SOCKET STAMPS]...");
    const long samples = probe_number(argv[1]);
    const stamps_t *starting = strcmp(argv[2], "-") != 0 ? stamps_open(argv[2]) : NULL;
    caller_t echo = {.fd = start_echo()};
    caller_prepare_allocation(&echo);
    host_t hosts[MAX_HOSTS];
    for (int i = 0; i < count; i++) {
        caller_connect(&hosts[i].caller, argv[3 + 2 * i]);
        hosts[i].series = argv[4 + 2 * i];
        hosts[i].stamps = stamps_open(hosts[i].series);
    }
    long taken = 0;
    do {
        probe_sample("floor", (double)time_round_trip(&echo));
        for (int i = 0; i < count; i++)
            probe_sample(hosts[i].series, (double)time_allocation(&hosts[i].caller, hosts[i].stamps));
        taken++;
    } while ((starting ? starting->started : taken) < samples);
    return 0;
}
