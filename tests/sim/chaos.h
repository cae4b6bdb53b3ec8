/* The random inputs of the simulation. */
#pragma once

#include "world.h"

/* Picks the first configuration and the kinds of fault that this seed has. */
void chaos_begin(world_t *world);

void chaos_act(world_t *world);
void chaos_act_without_admin(world_t *world);

/* The ports that no fleet can run short of. */
void chaos_give_every_port(host_spec_t *host);
