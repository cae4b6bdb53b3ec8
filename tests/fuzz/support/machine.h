/* Stands in for the clocks, randomness and /dev/shm, so that an input always does the same and leaves nothing. */
#pragma once

#include <stdint.h>

/* Back to the first moment, with no objects. It silences the log, unless FUZZ_LOG is set. */
void machine_reset(void);

void machine_pass_time(int64_t ms);

/* The descriptor of a shared-memory object, which stays the machine's; or -1. */
int machine_object(const char *name);
