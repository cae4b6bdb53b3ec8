/* The link between a host and a gate, which docs/gate.md describes. */
#pragma once

enum {
    LINK_PROTOCOL = 1,
    LINK_SILENCE_MS = 10 * 1000,
    LINK_MAX_MESSAGE_BYTES = 16 << 20,
    LINK_MAX_QUEUED_BYTES = 64 << 20,
};
