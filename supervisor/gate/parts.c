/* What a gate is made of, in the order in which it starts. */
#include "gate/accounts.h"
#include "gate/backends.h"
#include "gate/catalog.h"
#include "gate/census.h"
#include "gate/errands.h"
#include "gate/front.h"
#include "gate/hosts.h"
#include "gate/lobbies.h"
#include "gate/matchmaker.h"
#include "gate/play.h"
#include "gate/seating.h"
#include "gate/service.h"
#include "gate/streams.h"

/* clang-format off */
const gate_part_t *const gate_parts[] = {
    &front_part,
    &accounts_part,
    &streams_part,
    &sign_in_part,
    &characters_part,
    &players_part,
    &hosts_part,
    &seating_part,
    &errands_part,
    &matchmaker_part,
    &census_part,
    &searches_part,
    &lobbies_part,
    &play_part,
    &backends_part,
    &catalog_part,
    NULL,
};
/* clang-format on */
