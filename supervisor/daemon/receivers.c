/* Upstreams and webhooks: a courier for each, and its row on the board. */
#include "daemon/parts.h"

#include "api/capacity.h"
#include "api/courier.h"
#include "api/link.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "view/describe.h"

enum {
    GOODBYE_MS = 1000,
    REPORTS_IN_A_LIFETIME = 3,
};

_Static_assert(2 * CONFIG_MAX_RECEIVERS <= BOARD_UPSTREAMS, "every receiver has a row");

typedef struct {
    daemon_t *daemon;
    config_t *config; /* owns the settings */
    const receiver_config_t *settings;
    courier_t *courier;
    uint32_t row_number;
    paddock_board_upstream_t row;
    webhook_batch_t batch; /* in flight */
} receiver_t;

struct receivers {
    receiver_t *items[BOARD_UPSTREAMS];
    uint32_t count;
    uint64_t seen_sequence;
    const char *goodbye;
};

static bool is_webhook(const receiver_t *receiver)
{
    return receiver->row.kind == PADDOCK_UPSTREAM_WEBHOOK;
}

static bool is_gate(const receiver_t *receiver)
{
    return receiver->settings->endpoint.url.scheme[0] == 'w';
}

static void show(const receiver_t *receiver)
{
    board_set_upstream(receiver->daemon->board, receiver->row_number, &receiver->row);
}

static json_t *compose_report(void *context)
{
    const receiver_t *receiver = context;
    const char *last = receiver->daemon->receivers->goodbye;
    const int64_t lifetime_ms = last ? 0 : REPORTS_IN_A_LIFETIME * receiver->settings->every_ms;
    const api_t *api = &receiver->daemon->api;
    json_t *report = capacity_report(api, &(capacity_options_t){.lifetime_ms = lifetime_ms, .last = last});
    return is_gate(receiver) ? link_add_matches(api, report) : report;
}

static json_t *compose_events(void *context)
{
    receiver_t *receiver = context;
    receiver->batch = webhooks_gather(receiver->daemon, receiver->settings->subjects, receiver->row.sequence);
    if (!receiver->batch.message) {
        receiver->row.sequence = receiver->batch.through;
        show(receiver);
    }
    return receiver->batch.message;
}

static void announce_change(const receiver_t *receiver, const courier_result_t *result)
{
    const paddock_board_upstream_t *row = &receiver->row;
    if (result->succeeded ? !row->failures : strcmp(row->problem, result->problem) == 0)
        return;
    receiver->daemon->status_is_stale = true;
    if (result->succeeded)
        announce_host(receiver->daemon, "upstream_recovered", false, "%s %s takes messages again",
                      describe_upstream_kind(row), row->origin);
    else if (!row->failures)
        announce_host(receiver->daemon, "upstream_failed", true, "%s %s: %s", describe_upstream_kind(row), row->origin,
                      result->problem);
}

static bool on_result(void *context, const courier_result_t *result)
{
    receiver_t *receiver = context;
    paddock_board_upstream_t *row = &receiver->row;
    announce_change(receiver, result);
    row->failures = result->failures;
    row->retry_at_unix_ms = result->succeeded ? 0 : clock_unix_ms() + result->retry_in_ms;
    text_copy(row->problem, sizeof row->problem, result->succeeded ? "" : result->problem);
    if (result->succeeded) {
        row->delivered_unix_ms = clock_unix_ms();
        row->sequence = receiver->batch.through;
        row->lost += receiver->batch.lost;
    }
    show(receiver);
    return receiver->batch.is_full;
}

static void receiver_free(receiver_t *receiver)
{
    if (!receiver)
        return;
    courier_free(receiver->courier);
    config_release(receiver->config);
    free(receiver);
}

/* A webhook carries on from the row that it had before a reload, restart or upgrade. A new one starts from now. */
static void find_place_in_events(const board_t *board, paddock_board_upstream_t *row)
{
    row->sequence = board_last_sequence(board);
    for (uint32_t number = 0; number < BOARD_UPSTREAMS; number++) {
        paddock_board_upstream_t before;
        if (board_get_upstream(board, number, &before) && before.kind == row->kind && before.key == row->key &&
            strcmp(before.origin, row->origin) == 0) {
            row->sequence = before.sequence;
            row->lost = before.lost;
        }
    }
}

static void dial_again(void *context)
{
    const receiver_t *receiver = context;
    courier_note_news(receiver->courier);
}

static bool is_leaving(void *context)
{
    const receiver_t *receiver = context;
    return receiver->daemon->receivers->goodbye != NULL;
}

static transport_t *transport_for(receiver_t *receiver)
{
    daemon_t *daemon = receiver->daemon;
    const http_endpoint_t *endpoint = &receiver->settings->endpoint;
    if (is_gate(receiver))
        return transport_over_link(daemon->base, endpoint,
                                   &(link_options_t){&daemon->api, dial_again, is_leaving, receiver});
    return transport_over_http(daemon->base, endpoint);
}

static receiver_t *receiver_new(daemon_t *daemon, config_t *config, const receiver_config_t *settings, uint32_t kind)
{
    receiver_t *receiver = malloc(sizeof *receiver);
    if (!receiver)
        return NULL;
    const http_url_t *url = &settings->endpoint.url;
    *receiver = (receiver_t){.daemon = daemon, .config = config_retain(config), .settings = settings};
    receiver->row = (paddock_board_upstream_t){.kind = kind, .key = (uint32_t)hash_text(0, url->target)};
    text_copy(receiver->row.origin, sizeof receiver->row.origin, url->origin);
    if (is_webhook(receiver))
        find_place_in_events(daemon->board, &receiver->row);
    const courier_options_t options = {settings->every_ms, is_webhook(receiver) ? compose_events : compose_report,
                                       on_result, receiver};
    receiver->courier = courier_new(daemon->base, transport_for(receiver), &options);
    if (receiver->courier)
        return receiver;
    receiver_free(receiver);
    return NULL;
}

static bool same_settings(const receiver_config_t *a, const receiver_config_t *b)
{
    const http_endpoint_t *x = &a->endpoint, *y = &b->endpoint;
    return strcmp(x->url.origin, y->url.origin) == 0 && strcmp(x->url.target, y->url.target) == 0 &&
           text_equal(x->token, y->token) && text_equal(x->authorities, y->authorities) &&
           x->timeout_ms == y->timeout_ms && a->every_ms == b->every_ms && a->subjects == b->subjects;
}

static receiver_t *take_unchanged(struct receivers *before, const receiver_config_t *settings, uint32_t kind)
{
    for (uint32_t i = 0; i < before->count; i++) {
        receiver_t *receiver = before->items[i];
        if (receiver && receiver->row.kind == kind && same_settings(receiver->settings, settings)) {
            before->items[i] = NULL;
            return receiver;
        }
    }
    return NULL;
}

/* Returns whether the list differs from that in `before`, where it leaves those that are no longer wanted. */
static bool add_receivers(daemon_t *daemon, config_t *config, uint32_t kind, struct receivers *before)
{
    const receivers_config_t *list = kind == PADDOCK_UPSTREAM_WEBHOOK ? &config->webhooks : &config->upstreams;
    bool differs = false;
    for (const receiver_config_t *settings = list->items; settings && settings < list->items + list->count;
         settings++) {
        receiver_t *receiver = take_unchanged(before, settings, kind);
        differs |= !receiver;
        if (!receiver)
            receiver = receiver_new(daemon, config, settings, kind);
        if (receiver)
            daemon->receivers->items[daemon->receivers->count++] = receiver;
        else
            log_error("nothing is sent to %s until the next reload: out of memory", settings->endpoint.url.origin);
    }
    for (uint32_t i = 0; i < before->count; i++)
        differs |= before->items[i] && before->items[i]->row.kind == kind;
    return differs;
}

void receivers_configure(daemon_t *daemon, config_t *config, json_t *changes)
{
    if (daemon->finishes_a_stop)
        return;
    if (!daemon->receivers)
        daemon->receivers = calloc(1, sizeof *daemon->receivers);
    struct receivers *receivers = daemon->receivers;
    if (!receivers) {
        log_error("nothing is sent upstream until the next reload: out of memory");
        return;
    }
    struct receivers before = *receivers;
    receivers->count = 0;
    if (add_receivers(daemon, config, PADDOCK_UPSTREAM_CAPACITY, &before) && changes)
        json_array_append_new(changes, json_string("upstream changed"));
    if (add_receivers(daemon, config, PADDOCK_UPSTREAM_WEBHOOK, &before) && changes)
        json_array_append_new(changes, json_string("webhooks changed"));
    for (uint32_t i = 0; i < before.count; i++)
        receiver_free(before.items[i]);
    for (uint32_t i = 0; i < receivers->count; i++) {
        receivers->items[i]->row_number = i;
        show(receivers->items[i]);
    }
    for (uint32_t i = receivers->count; i < BOARD_UPSTREAMS; i++)
        board_clear_row(daemon->board, PADDOCK_BOARD_UPSTREAMS, i);
}

void receivers_note_news(daemon_t *daemon)
{
    struct receivers *receivers = daemon->receivers;
    if (!receivers || !receivers->count)
        return;
    const uint64_t sequence = board_last_sequence(daemon->board);
    for (uint32_t i = 0; i < receivers->count; i++) {
        const receiver_t *receiver = receivers->items[i];
        const bool is_stale = daemon->report_is_stale || (is_gate(receiver) && daemon->matches_are_stale);
        if (is_webhook(receiver) ? sequence != receivers->seen_sequence : is_stale)
            courier_note_news(receiver->courier);
    }
    receivers->seen_sequence = sequence;
    daemon->report_is_stale = daemon->matches_are_stale = false;
}

void receivers_describe_trouble(const daemon_t *daemon, char *text, size_t size)
{
    text[0] = '\0';
    for (uint32_t i = 0; daemon->receivers && i < daemon->receivers->count && !text[0]; i++) {
        const paddock_board_upstream_t *row = &daemon->receivers->items[i]->row;
        if (row->failures)
            snprintf(text, size, "%s %s: %s", describe_upstream_kind(row), row->origin, row->problem);
    }
}

static bool have_all_finished(const struct receivers *receivers)
{
    for (uint32_t i = 0; i < receivers->count; i++)
        if (!courier_has_finished(receivers->items[i]->courier))
            return false;
    return true;
}

/* The loop runs on for a moment, so whatever could start new work is closed first. */
void receivers_say_goodbye(daemon_t *daemon, const char *why)
{
    struct receivers *receivers = daemon->receivers;
    if (!receivers || !receivers->count)
        return;
    listener_close(daemon);
    http_server_free(daemon->http);
    daemon->http = NULL;
    event_del(daemon->signal_event);

    receivers->goodbye = why;
    for (uint32_t i = 0; i < receivers->count; i++)
        courier_finish(receivers->items[i]->courier);
    const int64_t deadline_ms = clock_monotonic_ms() + GOODBYE_MS;
    timer_start(daemon->core_timer, GOODBYE_MS);
    while (!have_all_finished(receivers) && clock_monotonic_ms() < deadline_ms)
        event_base_loop(daemon->base, EVLOOP_ONCE);
    receivers_close(daemon);
    event_base_loop(daemon->base, EVLOOP_ONCE | EVLOOP_NONBLOCK); /* frees the look-ups that were cancelled */
}

void receivers_close(daemon_t *daemon)
{
    for (uint32_t i = 0; daemon->receivers && i < daemon->receivers->count; i++)
        receiver_free(daemon->receivers->items[i]);
    free(daemon->receivers);
    daemon->receivers = NULL;
}
