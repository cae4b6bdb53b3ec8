/* A bridge's worker on a cell of the real supervisor in host.h, with no listeners. */
#pragma once

#include "bridge/bridge.h"
#include "caller.h"

extern bridge_t worker;

/* `memory` is the dialect's, and starts as zeros. */
void worker_start(const dialect_t *dialect, void *memory);

/* The dialect's state must have been freed. */
void worker_stop(void);

/* Lets the supervisor and the dialect hear each other, and runs what is due. */
void worker_settle(void);

/* Serves one line of the input, in which $0 is the server's id and $1 its first match. Returns the status. */
int worker_ask(input_t *input);

/* The supervisor allocates with the input's next line as the context, releases, drains, undrains or stops. */
void worker_give_order(input_t *input);
