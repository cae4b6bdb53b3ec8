/* Quick play, and the server browser. */
#pragma once

#include "gate/gate.h"

/* A row of the browser is HOST, this, and the match's id. */
#define ROW_SEPARATOR '~'

http_handler_t route_browse;

extern const gate_part_t play_part;
