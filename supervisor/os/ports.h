#pragma once

#include <stdint.h>

/* Could a game bind this port on every address, for both UDP and TCP? Returns 0 if so, -EADDRINUSE if something holds
 * it, -EACCES if it is privileged, and another -errno if the question could not be asked. It never listens. */
int port_probe(uint16_t port);
