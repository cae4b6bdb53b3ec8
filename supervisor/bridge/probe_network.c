/* The probes that talk to the game, always at 127.0.0.1. */
#include "bridge/probe.h"

#include <netinet/in.h>

enum {
    TIMEOUT_MS = 2000,
    MAX_DATAGRAMS = 8, /* in one try, challenges included */
    MAX_ANSWER_BYTES = 8192,
};

static void fail_with(probe_t *probe, int error)
{
    probe_fail(probe, "%s", error == ECONNREFUSED ? "nothing listens" : strerror(error));
}

static bool connect_to_game(probe_t *probe, int type)
{
    const struct sockaddr_in game = {
        .sin_family = AF_INET, .sin_port = htons(probe->port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in own = {0};
    socklen_t size = sizeof own;
    probe->datagrams = 0;
    probe->fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe->fd < 0 ||
        (connect(probe->fd, (const struct sockaddr *)&game, sizeof game) < 0 && errno != EINPROGRESS) ||
        getsockname(probe->fd, (struct sockaddr *)&own, &size) < 0) {
        fail_with(probe, errno);
        return false;
    }
    /* While the port is free the kernel may choose it for our end, and we would answer ourselves. */
    if (own.sin_port == game.sin_port) {
        fail_with(probe, ECONNREFUSED);
        return false;
    }
    return true;
}

static void begin_tcp(probe_t *probe)
{
    if (connect_to_game(probe, SOCK_STREAM))
        probe_await(probe, EV_WRITE);
}

static void resume_tcp(probe_t *probe, bool timed_out)
{
    int error = 0;
    socklen_t size = sizeof error;
    if (timed_out)
        probe_fail(probe, "no answer");
    else if (getsockopt(probe->fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 || error)
        fail_with(probe, error ? error : errno);
    else
        probe_pass(probe);
}

static void ask(probe_t *probe, const uint8_t *request, size_t size)
{
    if (send(probe->fd, request, size, 0) < 0)
        fail_with(probe, errno);
    else
        probe_await(probe, EV_READ);
}

/* The datagram's size, or -1 once the probe has failed. */
static ssize_t receive(probe_t *probe, bool timed_out, uint8_t answer[MAX_ANSWER_BYTES])
{
    if (timed_out || probe->datagrams++ == MAX_DATAGRAMS) {
        probe_fail(probe, "%s", probe->datagrams ? "not the expected answer" : "no answer");
        return -1;
    }
    const ssize_t size = recv(probe->fd, answer, MAX_ANSWER_BYTES, 0);
    if (size < 0)
        fail_with(probe, errno);
    return size;
}

static size_t read_hex_option(const probe_t *probe, const char *name, uint8_t bytes[PROBE_MAX_DATAGRAM_BYTES])
{
    const char *hex = check_option(probe->check, name, 0);
    size_t size = 0;
    for (; hex && hex[0] && hex[1] && size < PROBE_MAX_DATAGRAM_BYTES; hex += 2)
        bytes[size++] = (uint8_t)strtoul((const char[]){hex[0], hex[1], '\0'}, NULL, 16);
    return size;
}

static void begin_udp(probe_t *probe)
{
    uint8_t request[PROBE_MAX_DATAGRAM_BYTES];
    if (connect_to_game(probe, SOCK_DGRAM))
        ask(probe, request, read_hex_option(probe, "udp.send", request));
}

static void resume_udp(probe_t *probe, bool timed_out)
{
    uint8_t answer[MAX_ANSWER_BYTES], expected[PROBE_MAX_DATAGRAM_BYTES];
    const ssize_t size = receive(probe, timed_out, answer);
    if (size < 0)
        return;
    if (memmem(answer, (size_t)size, expected, read_hex_option(probe, "udp.expect", expected)))
        probe_pass(probe);
    else
        probe_await(probe, EV_READ);
}

static void begin_query(probe_t *probe)
{
    const query_step_t step = probe->kind == &probe_a2s ? a2s_begin() : sqp_begin();
    if (connect_to_game(probe, SOCK_DGRAM))
        ask(probe, step.request, step.request_size);
}

static void resume_query(probe_t *probe, bool timed_out)
{
    uint8_t answer[MAX_ANSWER_BYTES];
    const ssize_t size = receive(probe, timed_out, answer);
    if (size < 0)
        return;
    const query_step_t step = (probe->kind == &probe_a2s ? a2s_read : sqp_read)(answer, (size_t)size);
    if (step.verdict == QUERY_ANSWERED) {
        probe->check->answer = step;
        probe_pass(probe);
    } else if (step.verdict == QUERY_SEND) {
        ask(probe, step.request, step.request_size);
    } else {
        probe_await(probe, EV_READ);
    }
}

const probe_kind_t probe_tcp = {"tcp", true, TIMEOUT_MS, begin_tcp, resume_tcp};
const probe_kind_t probe_udp = {"udp", true, TIMEOUT_MS, begin_udp, resume_udp};
const probe_kind_t probe_a2s = {"a2s", true, TIMEOUT_MS, begin_query, resume_query};
const probe_kind_t probe_sqp = {"sqp", true, TIMEOUT_MS, begin_query, resume_query};
