/* What seating's own files share.
 *
 * Before a host is asked, one commit puts two things in the store:
 *
 *     claims/PLAYER    {host, key, match?, attempt, wish, party, at}: where the player's seat is, if there is one
 *     unanswered/KEY   {host, key, match?, body, at}: removed once the answer has been passed on
 *
 * `wish` is a digest of what was asked for, `party` its size, and `at` the wall clock's time. `match` is for a request
 * that named one. A claim changes only from the version that was read, so of two requests for a player one starts over.
 */
#pragma once

#include "gate/call.h"
#include "gate/hosts_registry.h"
#include "gate/ids.h"
#include "gate/seating.h"
#include "gate/store.h"

#define SHELF_CLAIMS "claims"
#define SHELF_UNANSWERED "unanswered"

enum {
    SEATING_RECORD_MS = 24 * 3600 * 1000,
    SEATING_RETRY_MS = 1000,
    SEATING_SOON_MS = 250, /* for a report that is on its way, or another gate's request */
};

struct seating {
    gate_t *gate;
    uint64_t wishes;
    uint64_t placed, starting, refused;

    json_t *receipts; /* the keys to take off `unanswered` */
    size_t receipts_in_flight;
    struct event *receipt_timer, *sweep_timer;
    char sweep_after[ID_SIZE];
};

typedef struct {
    const char *player;
    json_t *claim; /* or NULL */
    uint64_t version;
} member_t;

typedef struct {
    gate_t *gate;
    json_t *request;
    const call_t *caller; /* if the outcome goes to one who may hang up */
    seating_done_t *done;
    void *context;
    bool is_abandoning;
    char wish[ID_SIZE];
    uint32_t restarts;
    bool has_made_room;

    /* Settling. */
    json_t *found; /* for each claim's key: the host's allocation, or null if it has none */
    uint32_t outstanding;
    bool is_unsure;
    const char *playing;
    json_t *repeat; /* this attempt's own request, whose answer was lost */

    /* Asking. */
    json_t *question;   /* as in `unanswered` */
    json_t *refused_by; /* names of hosts */
    bool is_repeat, made_match;
    json_t *outcome; /* while the last commit is under way */

    size_t count;
    member_t members[];
} job_t;

/* seating.c */
void seating_place_for(call_t *call, json_t *request, seating_done_t *done); /* with the call as context */
void job_finish(job_t *job, json_t *outcome);                                /* takes over `outcome` */
void job_ask_anew(job_t *job);
void job_ask_again(job_t *job, json_t *question);
void job_keep_seats(job_t *job, json_t *allocation);

/* seating_settle.c: deals with the members' claims, and goes on to one of the five above. */
void job_settle(job_t *job);

/* What the host has for a claim or a question. */
bool seating_look_up(gate_t *gate, const json_t *record, host_answer_t *done, void *context);
/* Reads its answer: an allocation, json_null() for none, or NULL if the host did not say. */
json_t *seating_read_look_up(const json_t *record, int status, json_t *body);

/* seating_choice.c */
/* The question for the next host, without its key; or NULL, with the outcome. */
json_t *job_choose(job_t *job, json_t **outcome);
http_handler_t route_explain;

/* seating_outcome.c */
json_t *outcome_starting(int64_t retry_after_ms);
json_t *outcome_refused(const char *reason, const char *message);
json_t *outcome_placed(const job_t *job, json_t *allocation); /* NULL if the host's answer makes no sense */
json_t *seating_find_seat(json_t *allocation, const char *player);

/* seating_sweep.c */
int seating_start_sweeping(struct seating *seating);
void seating_stop_sweeping(struct seating *seating);
void seating_note_receipt(struct seating *seating, const char *key);
