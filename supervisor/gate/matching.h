/* Who plays with whom: one pass over a queue's searches. No I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gate/config.h"

typedef struct {
    int64_t since_ms;
    int64_t value;    /* of the attribute that the queue's rule names */
    uint64_t regions; /* a bit for each in which the whole party may play */
    uint32_t version; /* equal numbers for equal versions */
    uint32_t players; /* 1 to GATE_MAX_PARTY */
    void *owner;      /* the caller's */
} seeker_t;

/* The oldest comes first. False ends the pass. */
typedef bool matching_found_t(void *context, const seeker_t *const *match, size_t count);

/* How far from its own value a search that has waited this long accepts others. */
int64_t matching_window(const queue_t *queue, int64_t waited_ms);

/* Sorts the seekers, oldest first. */
void matching_sort(seeker_t *seekers, size_t count);

/* Takes the sorted seekers in turn, and builds a match round each from those nearest in value and then oldest. All in a
 * match have one version and a region in common, and each accepts every other. It has `size` players, or at least
 * `min_size` once its oldest has waited for `relax_after`. Returns -1 if memory is short. */
int matching_pass(const queue_t *queue, const seeker_t *seekers, size_t count, int64_t now_ms, matching_found_t *found,
                  void *context);
