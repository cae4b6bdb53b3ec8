/* /v1/hosts: the WebSocket of each host, with its reports and our requests. */
#include "gate/hosts_registry.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "gate/fields.h"
#include "http/json.h"
#include "http/link.h"
#include "http/timer.h"
#include "http/token.h"
#include "http/websocket.h"

enum {
    MAX_LINKS = 4096,
    MAX_COMMUNITY_LINKS = 256, /* for one credential */
    MAX_COMMUNITY_BYTES = 256 * 1024,
    MAX_UNASKED_A_SECOND = 50, /* messages; a host sends at most ten reports */
    MAX_UNASKED_BYTES = 1 << 20,
    MAX_REQUESTS = 8192, /* outstanding on one link */
    OWN_NAME_SIZE = 64,
    MIN_LIFETIME_MS = 1000, /* so that a short `every` does not take a busy moment for silence */
    MAX_LIFETIME_MS = 3 * 3600 * 1000,
};

struct host_link {
    struct hosts *hosts;
    list_t in_links;
    websocket_t *socket;
    host_t *host; /* from its first report */
    char token[HTTP_MAX_TOKEN_BYTES + 1];
    char community[GATE_NAME_SIZE]; /* "" if it is trusted */
    struct event *expiry;
    table_t requests;
    list_t outstanding;
    int64_t second;
    size_t unasked, unasked_bytes; /* in that second */
};

typedef struct {
    host_link_t *link;
    table_node_t by_id; /* its hash stands for the id */
    list_t in_link;
    struct event *deadline;
    host_answer_t *done;
    void *context;
} question_t;

static void conclude(question_t *question, int status, json_t *body)
{
    question->link->hosts->unanswered += status == 0;
    table_remove(&question->link->requests, &question->by_id);
    list_remove(&question->in_link);
    event_free(question->deadline);
    question->done(question->context, status, body);
    free(question);
}

static void on_question_deadline(evutil_socket_t fd, short what, void *question)
{
    (void)fd;
    (void)what;
    conclude(question, 0, NULL);
}

static bool expect_answer(host_link_t *link, uint64_t id, int64_t wait_ms, host_answer_t *done, void *context)
{
    question_t *question = link->requests.count < MAX_REQUESTS ? malloc(sizeof *question) : NULL;
    struct event *deadline = question ? evtimer_new(link->hosts->gate->base, on_question_deadline, question) : NULL;
    if (!deadline) {
        free(question);
        return false;
    }
    *question = (question_t){.link = link, .deadline = deadline, .done = done, .context = context};
    table_add(&link->requests, &question->by_id, hash_number(id));
    list_append(&link->outstanding, &question->in_link);
    timer_start(deadline, HOST_ANSWER_MS + wait_ms);
    return true;
}

static void ignore_answer(void *context, int status, json_t *body)
{
    (void)context;
    (void)status;
    (void)body;
}

bool hosts_ask(gate_t *gate, const char *name, const host_request_t *request, host_answer_t *done, void *context)
{
    const host_t *host = hosts_find(gate, name);
    if (!host || !host->link)
        return false;
    const uint64_t id = ++gate->hosts->next_request;
    json_t *message = json_pack("{s:s, s:I, s:s, s:s, s:O*}", "type", "request", "id", (json_int_t)id, "method",
                                request->method, "path", request->path, "body", request->body);
    if (request->idempotency_key)
        message = JSON_EXTEND(message, {"headers", json_pack("{s:s}", "Idempotency-Key", request->idempotency_key)});
    const bool is_sent =
        message && expect_answer(host->link, id, request->wait_ms, done ? done : ignore_answer, context);
    if (is_sent)
        websocket_send_json(host->link->socket, message); /* after a failure the socket closes */
    json_decref(message);
    return is_sent;
}

static void link_free(host_link_t *link, const char *cause)
{
    if (link->host) {
        log_info("host %s has left: %s", link->host->name, cause);
        hosts_mark_absent(link->hosts, link->host);
    }
    list_remove(&link->in_links);
    list_for_each_safe (node, &link->outstanding)
        conclude(container_of(node, question_t, in_link), 0, NULL);
    table_free(&link->requests);
    event_free(link->expiry);
    free(link);
}

static void dismiss(host_link_t *link, int code, const char *cause)
{
    if (!link->host)
        log_warning("a host was turned away: %s", cause);
    websocket_close(link->socket, code, cause);
    link_free(link, cause);
}

static void on_closed(void *link, const websocket_ending_t *ending)
{
    link_free(link, ending->problem.text);
}

static void on_expiry(evutil_socket_t fd, short what, void *link)
{
    (void)fd;
    (void)what;
    dismiss(link, WEBSOCKET_POLICY, "no report came in time");
}

static int take_name(host_link_t *link, const char *own_name, problem_t *problem)
{
    char name[HOST_NAME_SIZE];
    if (!hosts_is_plain_name(own_name, OWN_NAME_SIZE))
        return problem_set(problem, "host.name must be 1 to %d letters, digits, '.', '_' or '-'", OWN_NAME_SIZE - 1);
    snprintf(name, sizeof name, "%s%s%s", link->community, link->community[0] ? ":" : "", own_name);
    if (link->host)
        return strcmp(link->host->name, name) == 0 ? 0 : problem_set(problem, "host.name has changed");
    const host_t *earlier = hosts_find(link->hosts->gate, name);
    if (earlier && earlier->link)
        dismiss(earlier->link, WEBSOCKET_POLICY, "another link has taken its name; host.name must be unique");
    hosts_forget_old(link->hosts);
    link->host = hosts_enrol(link->hosts, name);
    if (!link->host)
        return problem_set(problem, "the gate is out of memory");
    link->host->link = link;
    log_info("host %s has joined", name);
    return 0;
}

static int read_report(host_link_t *link, json_t *message, problem_t *problem)
{
    json_t *report = json_object_get(message, "report");
    if (integer_in(message, "protocol") != LINK_PROTOCOL)
        return problem_set(problem, "this gate speaks only protocol %d", LINK_PROTOCOL);
    if (take_name(link, text_in(json_object_get(report, "host"), "name"), problem) < 0)
        return -1;
    return hosts_read_report(link->hosts, link->host, report, problem);
}

static void take_report(host_link_t *link, json_t *message)
{
    static const char ack[] = "{\"type\":\"ack\"}";
    problem_t problem;
    if (read_report(link, message, &problem) < 0) {
        dismiss(link, WEBSOCKET_POLICY, problem.text);
        return;
    }
    const json_t *report = json_object_get(message, "report");
    const int64_t asked_ms = integer_in(report, "lifetime_ms");
    const int64_t lifetime_ms = asked_ms > MAX_LIFETIME_MS ? MAX_LIFETIME_MS : asked_ms;
    link->hosts->reports++;
    websocket_send(link->socket, ack, sizeof ack - 1);
    if (text_in(report, "last")[0])
        dismiss(link, WEBSOCKET_NORMAL, link->host->has_stopped ? "it has stopped" : "its games run on");
    else
        timer_start(link->expiry, lifetime_ms < MIN_LIFETIME_MS ? MIN_LIFETIME_MS : lifetime_ms);
}

static bool take_answer(host_link_t *link, json_t *message)
{
    table_node_t *node = table_first(&link->requests, hash_number((uint64_t)integer_in(message, "id")));
    const int64_t status = integer_in(message, "status");
    if (node)
        conclude(container_of(node, question_t, by_id), status >= 200 && status < 600 ? (int)status : 0,
                 json_object_get(message, "body"));
    return node != NULL;
}

static bool is_flooding(host_link_t *link, size_t length)
{
    const int64_t second = clock_monotonic_ms() / 1000;
    link->unasked = second == link->second ? link->unasked + 1 : 1;
    link->unasked_bytes = second == link->second ? link->unasked_bytes + length : length;
    link->second = second;
    return link->community[0] && (link->unasked > MAX_UNASKED_A_SECOND || link->unasked_bytes > MAX_UNASKED_BYTES);
}

static void take_message(host_link_t *link, json_t *message, size_t length)
{
    const char *type = text_in(message, "type");
    if (strcmp(type, "answer") == 0 && take_answer(link, message))
        return;
    if (!type[0])
        dismiss(link, WEBSOCKET_BAD_DATA, "a message must be a JSON object with a type");
    else if (is_flooding(link, length))
        dismiss(link, WEBSOCKET_POLICY, "too many messages");
    else if (strcmp(type, "report") == 0)
        take_report(link, message);
}

static void on_message(void *link, const char *text, size_t length)
{
    json_t *message = json_loadb(text, length, 0, NULL);
    take_message(link, message, length);
    json_decref(message);
}

static const char *community_of(const credential_t *credential)
{
    return credential->is_community ? credential->name : "";
}

static bool has_room(const struct hosts *hosts, const credential_t *credential)
{
    size_t count = 0;
    list_for_each (node, &hosts->links)
        count += strcmp(container_of(node, host_link_t, in_links)->community, community_of(credential)) == 0;
    return count < (credential->is_community ? MAX_COMMUNITY_LINKS : MAX_LINKS);
}

static void open_link(gate_t *gate, http_request_t *request, const credential_t *credential)
{
    host_link_t *link = calloc(1, sizeof *link);
    struct event *expiry = link ? evtimer_new(gate->base, on_expiry, link) : NULL;
    if (!expiry) {
        free(link);
        http_reply_json(request, 500, NULL);
        return;
    }
    *link = (host_link_t){.hosts = gate->hosts, .expiry = expiry};
    text_copy(link->token, sizeof link->token, credential->token);
    text_copy(link->community, sizeof link->community, community_of(credential));
    list_init(&link->outstanding);
    list_append(&gate->hosts->links, &link->in_links);
    const websocket_options_t options = {
        .message = on_message,
        .closed = on_closed,
        .context = link,
        .max_message_bytes = credential->is_community ? MAX_COMMUNITY_BYTES : LINK_MAX_MESSAGE_BYTES,
        .max_queued_bytes = credential->is_community ? MAX_COMMUNITY_BYTES : LINK_MAX_QUEUED_BYTES,
        .silence_ms = LINK_SILENCE_MS};
    link->socket = websocket_accept(request, &options);
    if (link->socket)
        timer_start(expiry, LINK_SILENCE_MS);
    else
        link_free(link, "");
}

void route_host_link(http_request_t *request, void *context)
{
    gate_t *gate = context;
    const credential_t *credential = NULL;
    for (uint32_t i = 0; i < gate->config->host_count; i++)
        if (http_presents_token(request, gate->config->hosts[i].token))
            credential = &gate->config->hosts[i];
    if (!credential) {
        http_add_header(request, "WWW-Authenticate", "Bearer");
        http_reply_error(request, 401, "unauthorized", "this route needs one of the tokens in the gate's `hosts`");
    } else if (!has_room(gate->hosts, credential)) {
        http_add_header(request, "Retry-After", "30");
        http_reply_error(request, 503, "too_many_hosts", "the gate has as many such hosts as it takes");
    } else {
        open_link(gate, request, credential);
    }
}

static bool is_still_valid(const gate_config_t *config, const host_link_t *link)
{
    for (uint32_t i = 0; i < config->host_count; i++)
        if (strcmp(config->hosts[i].token, link->token) == 0 &&
            strcmp(community_of(&config->hosts[i]), link->community) == 0)
            return true;
    return false;
}

void hosts_check_credentials(gate_t *gate)
{
    list_for_each_safe (node, &gate->hosts->links) {
        host_link_t *link = container_of(node, host_link_t, in_links);
        if (!is_still_valid(gate->config, link))
            dismiss(link, WEBSOCKET_POLICY, "its credential has changed");
    }
}
