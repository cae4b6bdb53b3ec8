#pragma once

#include <stdint.h>

/* For every deadline: it never steps. */
int64_t clock_monotonic_ms(void);

/* For display only. */
int64_t clock_unix_ms(void);
