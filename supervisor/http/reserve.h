/* libevent crashes on some failed allocations. This gives it memory to fall back on, so that callers get an answer. */
#pragma once

/* For a program that uses libevent from one thread. */
void reserve_lend_to_libevent(void);

/* Frees what libevent has allocated and handed over, such as the result of evhttp_uridecode. */
void reserve_free(void *block);
