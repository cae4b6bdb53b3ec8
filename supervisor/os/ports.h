/* Whether a port is free on this machine. */
#pragma once

#include <stdint.h>

/* Could a game bind this port on every address, for both UDP and TCP? Returns 0 if so, -EADDRINUSE if something holds
 * it, -EACCES if it is privileged, and another -errno if the question could not be asked. It never listens.
 * A TCP port in TIME_WAIT counts as held, though a game that sets SO_REUSEADDR could bind it. */
int port_probe(uint16_t port);

/* The same for a game that sets SO_REUSEADDR, to which a port in TIME_WAIT is free. */
int port_probe_reusing(uint16_t port);
