/* What is counted as it happens, for /metrics. Each struct starts as zeros, and is not kept across a restart. */
#pragma once

#include "core/effects.h"

enum {
    HISTOGRAM_BOUNDS = 14,
    MEASURED_CODES = 12,
};

/* Upper bounds. */
extern const int64_t start_bounds_us[HISTOGRAM_BOUNDS], allocation_bounds_us[HISTOGRAM_BOUNDS];

typedef struct {
    uint64_t in_bucket[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
    uint64_t sum_us;
} histogram_t;

typedef struct {
    const char *code; /* static; NULL from the first unused entry on */
    uint64_t count;
} refusal_count_t;

typedef struct {
    uint64_t allocations;
    uint64_t exits[EXIT_CAUSE_COUNT];
    refusal_count_t refusals[MEASURED_CODES];
    histogram_t start_time, allocation_time;
} fleet_measures_t;

void measure_note(fleet_measures_t *measures, const note_t *note);

/* `code` must be a constant, so that no caller can add to the series. */
void measure_refusal(fleet_measures_t *measures, const char *code);

void measure_allocation_time(fleet_measures_t *measures, int64_t elapsed_us);
