#include "bridge/bridge.h"

const dialect_t dialect_none = {.name = "none"};
