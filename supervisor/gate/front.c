#include "gate/front.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "gate/accounts.h"
#include "gate/call.h"
#include "gate/rates.h"
#include "gate/store.h"
#include "http/json.h"
#include "os/random.h"

enum {
    SPARE_DESCRIPTORS = 128 /* for the store, and for connections that are being refused */
};

struct front {
    uint64_t seed, requests, limited[LIMIT_KINDS];
    size_t descriptors;
    rates_t rates[LIMIT_KINDS];
};

static const struct {
    const char *name, *subject;
} limit_words[LIMIT_KINDS] = {
    [LIMIT_ADDRESS] = {"address", "requests from this address"},
    [LIMIT_PLAYER] = {"player", "requests by this player"},
    [LIMIT_SIGN_IN] = {"sign_in", "sign-ins from this address"},
};

const char *front_bearer(const http_request_t *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(request, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    header += strlen(scheme);
    return header + strspn(header, " ");
}

/* A scope keeps a connection from giving way, so with one a community could take up every connection. */
static bool is_trusted(const token_digest_t *digest, const credential_t *credentials, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (memcmp(digest, &credentials[i].digest, sizeof *digest) == 0)
            return !credentials[i].is_community;
    return false;
}

http_scope_t front_authorize(const http_request_t *request, void *context)
{
    const gate_config_t *config = ((const gate_t *)context)->config;
    const char *token = front_bearer(request);
    if (!token || token_is_players(token))
        return HTTP_SCOPE_OPEN;
    const token_digest_t digest = token_digest(token);
    if (is_trusted(&digest, config->backends, config->backend_count))
        return HTTP_SCOPE_FULL;
    return is_trusted(&digest, config->hosts, config->host_count) ? HTTP_SCOPE_READ : HTTP_SCOPE_OPEN;
}

void front_refuse(http_request_t *request, void *context)
{
    (void)context;
    if (http_has_scope(request, HTTP_SCOPE_READ)) {
        http_reply_error(request, 403, "forbidden",
                         "this token is a host's, and the route needs one of the gate's `backends`");
        return;
    }
    const bool has_tried = http_header(request, "Authorization") != NULL;
    http_add_header(request, "WWW-Authenticate", has_tried ? "Bearer error=\"invalid_token\"" : "Bearer");
    http_reply_error(request, 401, "unauthorized", "%s; send the header \"Authorization: Bearer TOKEN\"",
                     has_tried ? "the token is not a backend's" : "this route needs a backend's token");
}

uint64_t front_address_hash(const gate_t *gate, const http_request_t *request)
{
    struct sockaddr_storage peer = {0};
    getpeername(http_socket(request), (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    ip_t ip = ip_of_socket((struct sockaddr *)&peer);
    const gate_config_t *config = gate->config;
    const char *forwarded = config->proxy_count ? http_last_header(request, "X-Forwarded-For") : NULL;
    if (forwarded)
        ip = ip_behind_proxies(ip, forwarded, config->proxies, config->proxy_count);
    ip = ip_subscriber(ip);
    return hash_bytes(gate->front->seed, &ip, sizeof ip);
}

uint64_t front_text_hash(const gate_t *gate, const char *text)
{
    return hash_text(gate->front->seed, text);
}

static rate_t rate_of(const gate_t *gate, limit_kind_t kind)
{
    const limits_config_t *limits = &gate->config->limits;
    const rate_t rates[LIMIT_KINDS] = {
        [LIMIT_ADDRESS] = limits->address, [LIMIT_PLAYER] = limits->player, [LIMIT_SIGN_IN] = limits->sign_in};
    return rates[kind];
}

int64_t front_count(gate_t *gate, limit_kind_t kind, uint64_t caller)
{
    const int64_t wait_us = rates_take(&gate->front->rates[kind], rate_of(gate, kind), caller, clock_monotonic_us());
    gate->front->limited[kind] += wait_us > 0;
    return wait_us;
}

bool front_allows(gate_t *gate, http_request_t *request, limit_kind_t kind, uint64_t caller)
{
    const int64_t wait_us = front_count(gate, kind, caller);
    if (!wait_us)
        return true;
    char seconds[24];
    snprintf(seconds, sizeof seconds, "%" PRId64, (wait_us + 999999) / 1000000);
    http_add_header(request, "Retry-After", seconds);
    http_reply_error(request, 429, "rate_limited", "the limit on %s is %u a minute; try again in %s s",
                     limit_words[kind].subject, rate_of(gate, kind).per_minute, seconds);
    return false;
}

/* True if the request is from a web page that may read the answer. */
static bool share_with_origin(const gate_config_t *config, http_request_t *request)
{
    if (!config->origin_count)
        return false;
    http_add_header(request, "Vary", "Origin");
    const char *origin = http_header(request, "Origin");
    for (uint32_t i = 0; origin && i < config->origin_count; i++) {
        const bool is_any = text_equal(config->origins[i], "*");
        if (is_any || strcasecmp(config->origins[i], origin) == 0) {
            http_add_header(request, "Access-Control-Allow-Origin", is_any ? "*" : origin);
            http_add_header(request, "Access-Control-Expose-Headers", "Retry-After");
            return true;
        }
    }
    return false;
}

static void answer_preflight(http_request_t *request, bool is_shared)
{
    if (!is_shared) {
        http_reply_error(request, 403, "origin_not_allowed", "this origin is not among the gate's `cors_origins`");
        return;
    }
    http_add_header(request, "Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE");
    http_add_header(request, "Access-Control-Allow-Headers", "Authorization, Content-Type");
    http_add_header(request, "Access-Control-Max-Age", "7200");
    http_reply_empty(request, 204);
}

bool front_screen(http_request_t *request, void *context)
{
    gate_t *gate = context;
    gate->front->requests++;
    const bool is_shared = share_with_origin(gate->config, request);
    const bool is_limited = gate->config->limits.address.per_minute && !http_has_scope(request, HTTP_SCOPE_FULL);
    if (is_limited && !front_allows(gate, request, LIMIT_ADDRESS, front_address_hash(gate, request)))
        return false;
    if (!http_asks_for_options(request) || !http_header(request, "Access-Control-Request-Method"))
        return true;
    answer_preflight(request, is_shared);
    return false;
}

size_t front_connection_limit(const gate_t *gate)
{
    const size_t all = gate->front->descriptors, wanted = gate->config->limits.connections;
    const size_t possible = all / 2 > SPARE_DESCRIPTORS ? all - SPARE_DESCRIPTORS : all / 4;
    return wanted < possible ? wanted : possible;
}

void front_write_metric(struct evbuffer *text, const char *name, const char *help, uint64_t value)
{
    evbuffer_add_printf(text, "# HELP %s %s\n# TYPE %s %s\n%s %" PRIu64 "\n", name, help, name,
                        text_equal(strrchr(name, '_'), "_total") ? "counter" : "gauge", name, value);
}

static void write_metrics(gate_t *gate, struct evbuffer *text)
{
    front_write_metric(text, "paddock_gate_requests_total", "Requests received.", gate->front->requests);
    front_write_metric(text, "paddock_gate_calls", "Requests that wait for the store or a host.", gate->calls);
    front_write_metric(text, "paddock_gate_store_up", "Whether the store answers.", store_is_up(gate->store));
    evbuffer_add_printf(text, "# HELP paddock_gate_rate_limited_total Requests refused by a rate limit.\n"
                              "# TYPE paddock_gate_rate_limited_total counter\n");
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        evbuffer_add_printf(text, "paddock_gate_rate_limited_total{limit=\"%s\"} %" PRIu64 "\n", limit_words[kind].name,
                            gate->front->limited[kind]);
}

static void get_health(http_request_t *request, void *context)
{
    const gate_t *gate = context;
    if (gate->is_stopping)
        http_reply_error(request, 503, "draining", "this gate is stopping");
    else if (!store_is_up(gate->store) || !accounts_keys(gate))
        reply_store_down(request);
    else
        http_reply_json(request, 200, JSON_OBJECT_OF({"status", json_string("ok")}));
}

static void warn_of_descriptors(gate_t *gate)
{
    if (front_connection_limit(gate) < gate->config->limits.connections)
        log_warning("the gate takes only %zu connections, for want of descriptors; raise LimitNOFILE",
                    front_connection_limit(gate));
}

static int start(gate_t *gate, problem_t *problem)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return problem_from_errno(problem, "cannot read the limit on open files");
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    gate->front = calloc(1, sizeof *gate->front);
    if (!gate->front)
        return problem_set(problem, "out of memory");
    gate->front->seed = random_u64();
    gate->front->descriptors = files.rlim_cur;
    warn_of_descriptors(gate);
    return 0;
}

static void stop(gate_t *gate)
{
    free(gate->front);
}

static const http_route_t routes[] = {{"GET", "/healthz", get_health, HTTP_SCOPE_OPEN}};

const gate_part_t front_part = {routes, COUNT_OF(routes), start, warn_of_descriptors, write_metrics, stop};
