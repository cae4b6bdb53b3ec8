/* paddock-bridge stands between a cell and a game that was not built with paddock.h. It is three processes:
 *
 *     launcher   opens the listeners, forks the keeper, and becomes the game, so the server's pid is the game's
 *     keeper     holds the listeners and the terminal for as long as the game lives, and keeps a worker running
 *     worker     speaks one dialect. It keeps nothing that it cannot find in the cell again, since it may be restarted
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/problem.h"
#include "bridge/terminal.h"
#include "http/server.h"
#include "sdk/paddock.h"

#define BRIDGE_PREFIX "paddock-bridge: " /* of its lines in the server's log */

enum {
    BRIDGE_LINE_BYTES = 2048,
    BRIDGE_CANNOT_EXECUTE = 127,
};

typedef struct dialect dialect_t;

enum {
    LISTENER_HTTP,
    LISTENER_GRPC,
    LISTENER_COUNT,
};

/* One port on both loopback addresses, since `localhost` may be either. A descriptor is -1 if there is none. */
typedef struct {
    int ipv4, ipv6;
    uint16_t port;
} listener_t;

/* Fixed by the launcher. */
typedef struct {
    const dialect_t *dialect;
    char **options; /* NAME=VALUE, ending with NULL */
    listener_t listeners[LISTENER_COUNT];
    terminal_t terminal;
    pid_t game;
    int game_pidfd;
    void *prepared; /* the dialect's */
} settings_t;

/* The worker. It is the context of every route. */
typedef struct {
    const settings_t *settings;
    paddock_t pd;
    struct event_base *base;
    int64_t health_ms; /* when the game last showed life; 0 until it first has */
    void *state;       /* the dialect's */
} bridge_t;

/* Any function may be NULL. */
struct dialect {
    const char *name; /* the value of `sdk` */
    bool speaks_grpc;
    const http_route_t *routes;
    size_t route_count;

    /* In the launcher, with the listeners open: sets the game's environment, and makes its files. */
    int (*prepare)(settings_t *settings, paddock_t *pd, problem_t *problem);
    /* In the launcher, after the keeper has been forked and just before it becomes the game. */
    int (*enter_game)(const settings_t *settings, problem_t *problem);

    void (*configure_http)(http_server_options_t *options);
    int (*start)(bridge_t *bridge, problem_t *problem);
    /* After a restart, it hears again of the allocations that are live, and of a drain or a stop. */
    void (*hear)(bridge_t *bridge, const paddock_event_t *event);
    /* Once the game has ended. */
    void (*finish)(bridge_t *bridge);
};

extern const dialect_t dialect_agones, dialect_gsdk, dialect_none;

/* Value number `index` of an option, or NULL. */
const char *settings_option(const settings_t *settings, const char *name, size_t index);
int64_t settings_number(const settings_t *settings, const char *name, int64_t otherwise);

/* A line in the server's log. */
__attribute__((format(printf, 1, 2))) void bridge_say(const char *format, ...);

/* The game has shown life. From the first call on, a ready game that is silent for timeouts.heartbeat is stopped. */
void bridge_note_health(bridge_t *bridge);

/* guard.c. Only the game's own user may call, and never from a web page. */
bool guard_is_own_user(int connected_fd);
http_scope_t guard_authorize(const http_request_t *request, void *bridge);
void guard_refuse(http_request_t *request, void *bridge);

/* proxy.c: in the launcher. */
int proxy_exempt_loopback(problem_t *problem);

/* admission.c: the routes that every bridge has. */
extern const http_route_t admission_routes[];
extern const size_t admission_route_count;

int launcher_run(settings_t *settings, char **command, char **argv);
/* `exec_failure` ends with no data once the game's program has been executed. */
_Noreturn void keeper_run(settings_t *settings, char **argv, int exec_failure);
int worker_run(const settings_t *settings);
