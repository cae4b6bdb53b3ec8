/* The daemon's dealings with other machines. None of it is set up unless it is configured. */
#pragma once

#include "daemon/state.h"

/* listener.c: the API on api.listen. Preparing can fail and changes nothing; a commit or a cancel must follow it. */
int listener_prepare(daemon_t *daemon, config_t *config, problem_t *problem);
void listener_commit(daemon_t *daemon, json_t *changes);
void listener_cancel(daemon_t *daemon);
void listener_close(daemon_t *daemon);
const char *listener_problem(const daemon_t *daemon); /* why it is down, or "" */

/* receivers.c: upstreams and webhooks */
void receivers_configure(daemon_t *daemon, config_t *config, json_t *changes);
void receivers_note_news(daemon_t *daemon);
void receivers_describe_trouble(const daemon_t *daemon, char *text, size_t size); /* "" if all is well */
void receivers_say_goodbye(daemon_t *daemon, const char *why);
void receivers_close(daemon_t *daemon);

/* webhooks.c */
typedef struct {
    uint64_t through; /* the last event that it covers, wanted or not */
    uint64_t lost;
    bool is_full;    /* so more may be waiting */
    json_t *message; /* NULL if there is nothing to tell */
} webhook_batch_t;

webhook_batch_t webhooks_gather(const daemon_t *daemon, uint32_t subjects, uint64_t after);

/* survey.c: what the capacity report asks of the machine */
void survey_sample_cpu(daemon_t *daemon, int64_t now_ms);
void survey_note_ready(const server_t *server);
void survey_host(void *context, struct capacity_survey *survey);
int64_t survey_typical_start_ms(void *context, const revision_t *revision);
uint32_t survey_read_counters(void *context, const server_t *server, paddock_counter_value_t *counters);
