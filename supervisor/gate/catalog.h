/* /v1/catalog: what a client needs to know before it signs in. /v1/ping is something to time. */
#pragma once

#include "gate/gate.h"

extern const gate_part_t catalog_part;
