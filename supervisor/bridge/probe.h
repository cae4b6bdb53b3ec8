/* Ways to look at a game from outside. A check is one of the sections `ready`, `health` and `players`: its probes run
 * one after the other, cheapest first, until one fails. */
#pragma once

#include "bridge/bridge.h"
#include "bridge/query.h"

enum {
    PROBE_KINDS = 7,
    PROBE_MAX_DATAGRAM_BYTES = 1400,
};

typedef struct check check_t;
typedef struct probe probe_t;

typedef struct {
    const char *name; /* its key in the YAML */
    bool names_a_port;
    int timeout_ms; /* unless the check has one */
    /* Each leads to probe_pass, probe_fail or probe_await. */
    void (*begin)(probe_t *probe);
    void (*resume)(probe_t *probe, bool timed_out);
} probe_kind_t;

extern const probe_kind_t probe_log, probe_port, probe_tcp, probe_udp, probe_a2s, probe_sqp, probe_command;

struct probe {
    const probe_kind_t *kind;
    check_t *check;
    const char *value;
    uint16_t port;
    int fd; /* -1 between tries; closed when one ends */
    int64_t deadline_ms;
    bool was_announced;
    union {
        struct {
            off_t offset;
            bool is_latched;
        } log;
        struct {
            char link[64]; /* where in /proc the socket was last seen */
            unsigned long inode;
        } bound;
        int datagrams; /* received in this try */
        pid_t child;
    };
};

struct check {
    bridge_t *bridge;
    const char *section;
    bool is_recurring; /* a log's text must be new each time */
    void (*done)(check_t *check);
    probe_t probes[PROBE_KINDS];
    size_t count, current;
    struct event *event;

    /* Of the last round. */
    int64_t started_ms;
    probe_t *failed; /* NULL if all passed */
    char failure[128];
    query_step_t answer;
};

/* Takes its probes from the options SECTION.KIND, of which there may be none. `done` runs after each round. */
int check_init(check_t *check, bridge_t *bridge, const char *section, void (*done)(check_t *), problem_t *problem);
void check_run_after(check_t *check, int64_t delay_ms);

/* Value number `index` of the option SECTION.NAME, or NULL. */
const char *check_option(const check_t *check, const char *name, size_t index);
int64_t check_number(const check_t *check, const char *name, int64_t otherwise);

void probe_pass(probe_t *probe);
__attribute__((format(printf, 2, 3))) void probe_fail(probe_t *probe, const char *format, ...);

/* Resumes the probe when its descriptor has EV_READ or EV_WRITE, or at its deadline. */
void probe_await(probe_t *probe, short what);

/* The log probe looks only at what is written from now on. */
void probe_log_skip_to_end(probe_t *probe);
