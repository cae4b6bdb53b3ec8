/* An errand is a seating request that is kept in the store until it has an outcome: a formed match, or a lobby's
 * launch. The gate that made it carries it, and another takes it up when that one has gone quiet. Two may carry it at
 * once, since they ask with one attempt and only one commit can settle it. */
#pragma once

#include "gate/batch.h"

enum {
    ERRAND_LIFETIME_MS = 15 * 60 * 1000, /* after which, with no gate running, it is forgotten */
};

typedef struct {
    const char *name;
    int64_t patience_ms; /* `starting` for longer is refused, with the reason `timed_out` */
    const char *shelf;   /* where the record that the errand's `subject` names is, or NULL */

    /* May be NULL. False ends the errand as if it had been refused. */
    bool (*is_awaited)(gate_t *gate, json_t *errand, const store_record_t *subject);

    /* Adds what follows from an outcome, `placed` or `refused`, to the commit that removes the errand. False gives the
     * seats back. */
    bool (*settle)(gate_t *gate, json_t *errand, const store_record_t *subject, json_t *outcome, batch_t *batch);

    /* May be NULL. Runs after that commit if the seats were wanted, unless the gate dies first. */
    void (*placed)(gate_t *gate, json_t *errand, json_t *outcome);

    /* May be NULL. The same, if there were no seats or they were not wanted. */
    void (*failed)(gate_t *gate, json_t *errand);
} errand_kind_t;

extern const errand_kind_t match_errand, launch_errand;

/* Gives `request` its attempt, and adds the errand to a commit. Takes over `request` and `subject`. Returns a new
 * reference to {kind, request, subject, ...}, or NULL, which fails the commit. */
json_t *errands_add(batch_t *batch, const errand_kind_t *kind, json_t *request, json_t *subject);

/* Once that commit has happened. */
void errands_carry(gate_t *gate, json_t *errand);

extern const gate_part_t errands_part;
