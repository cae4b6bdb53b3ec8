/* The server's program: hosted by Paddock, on a LAN, or as a listen host with a player of its own. */
#include "bot.h"
#include "server.h"

enum {
    DAY_MS = 24 * 60 * 60 * 1000
};

typedef struct {
    const char *bind, *host_player;
    int64_t port;
} options_t;

static void read_flags(int argc, char **argv, server_t *server, options_t *options)
{
    rules_t *rules = &server->rules;
    const flag_t flags[] = {
        {"bind", "the address to listen on; 0.0.0.0 for a LAN", .text = &options->bind},
        {"port", "in place of Paddock's, or of 7777; 0 for any", .number = &options->port, .max = 65535},
        {"play-as", "be a listen host for one match, with a player of this name", .text = &options->host_player},
        {"tick-rate", "ticks a second", .number = &rules->tick_rate, .min = 1, .max = 1000},
        {"score", "that wins", .number = &rules->score, .min = 1, .max = 65535},
        {"min-players", "that the lobby waits for", .number = &rules->min_players, .min = 1, .max = ARENA_MAX_PLAYERS},
        {"lobby-ms", "the longest wait for them and the roster", .number = &rules->lobby_ms, .max = DAY_MS},
        {"match-ms", "the longest match", .number = &rules->match_ms, .max = DAY_MS},
        {"results-ms", "how long the results show", .number = &rules->results_ms, .max = DAY_MS},
        {"timeout-ms", "of silence before a player is away", .number = &server->timeout_ms, .min = 50, .max = DAY_MS},
        {"no-backfill", "do not offer free seats to newcomers", .is_set = &server->no_backfill},
        {"trace", "log the match and the monotonic clock with each player", .is_set = &server->traces},
        {0},
    };
    const char *problem = NULL;
    if (flags_read(argc, argv, "Usage: arena [FLAGS]", flags) < argc)
        problem = "there are only flags; see --help";
    else if (server->timeout_ms * rules->tick_rate < 2000)
        problem = "--timeout-ms must last at least two ticks";
    if (problem) {
        fprintf(stderr, "arena: %s\n", problem);
        exit(EXIT_USAGE);
    }
}

/* A public address may belong to a router in front of the host, so only loopback is bound by name. */
static const char *default_bind(const char *address)
{
    if (strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0 || strcmp(address, "localhost") == 0)
        return address;
    return strchr(address, ':') ? "::" : "0.0.0.0";
}

static bool open_port(server_t *server, options_t *options)
{
    endpoint_t endpoint;
    if (!options->bind)
        options->bind = default_bind(paddock_address(&server->pd));
    if (options->port < 0)
        options->port = paddock_port(&server->pd, NULL);
    if (!endpoint_find(&endpoint, options->bind, options->port < 0 ? ARENA_DEFAULT_PORT : (int)options->port)) {
        fputs("arena: the address to listen on is not known\n", stderr);
        return false;
    }
    if (!server_listen(server, &endpoint))
        return false;
    options->port = endpoint_port(&endpoint);
    return true;
}

/* The host's own player has no back door: it is a client like the others, on a socket of its own. */
static int serve_and_play(server_t *server, const options_t *options, const volatile sig_atomic_t *stop)
{
    bot_t own;
    const bot_options_t own_options = {
        .address = options->bind, .port = options->port, .name = options->host_player, .log = stdout};
    bot_start(&own, &own_options);
    while (own.outcome == BOT_RUNNING && !server->is_stopped && !*stop) {
        server_turn(server, own.socket, own.wake_ms);
        bot_step(&own);
    }
    return own.outcome == BOT_RUNNING ? EXIT_SUCCESS : (int)own.outcome;
}

static int serve(server_t *server, const volatile sig_atomic_t *stop)
{
    while (!server->is_stopped && !*stop)
        server_turn(server, -1, INT64_MAX);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static server_t server = {
        .rules.tick_rate = 20,
        .rules.score = 10,
        .rules.min_players = 2,
        .rules.lobby_ms = 60000,
        .rules.match_ms = 180000,
        .rules.results_ms = 5000,
        .timeout_ms = 3000,
    };
    options_t options = {.port = -1};
    read_flags(argc, argv, &server, &options);
    setvbuf(stdout, NULL, _IOLBF, 0);
    const volatile sig_atomic_t *stop = catch_stop_signals();

    int status = EXIT_FAILURE;
    if (server_open(&server) && open_port(&server, &options))
        status = options.host_player ? serve_and_play(&server, &options, stop) : serve(&server, stop);
    server_close(&server);
    return status;
}
