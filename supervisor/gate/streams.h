/* /v1/stream: hints for players, on whichever gate they are. A hint is {type, ...}, and may be lost. */
#pragma once

#include "gate/gate.h"

/* Both take over `hint`. The second reaches only this gate's own clients. */
void streams_tell(gate_t *gate, const char *player, json_t *hint);
void streams_tell_everyone(gate_t *gate, json_t *hint);

extern const gate_part_t streams_part;

/* Closes the player's streams on every gate, after a `suspended` hint. */
void streams_dismiss(gate_t *gate, const char *player);

/* Closes this gate's streams, after a `draining` hint. False if it had none. */
bool streams_drain(gate_t *gate);
