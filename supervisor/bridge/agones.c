#include "bridge/bridge.h"

const dialect_t dialect_agones = {.name = "agones"};
