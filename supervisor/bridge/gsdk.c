#include "bridge/bridge.h"

const dialect_t dialect_gsdk = {.name = "gsdk"};
