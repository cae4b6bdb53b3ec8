/* The host API across all trusted hosts, for a studio's own matchmaker. */
#pragma once

#include "gate/call.h"

/* backends_allocate.c */
http_handler_t route_backend_allocate, route_backend_agones;

/* backends_capacity.c */
http_handler_t route_backend_capacity;

/* backends.c */
void backends_note_location(gate_t *gate, const char *match, const char *host);
void backends_pass_on(call_t *call, const char *host, int status, json_t *body); /* a host's answer, or its lack */

extern const gate_part_t backends_part;
