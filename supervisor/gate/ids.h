/* Ids that cannot be guessed. */
#pragma once

#include <event2/util.h>
#include <stdio.h>

enum {
    ID_BYTES = 16,
    ID_SIZE = 2 * ID_BYTES + 1,
};

static inline void id_spell(char id[ID_SIZE], const unsigned char *bytes)
{
    for (size_t i = 0; i < ID_BYTES; i++)
        snprintf(id + 2 * i, 3, "%02x", bytes[i]);
}

static inline void id_new(char id[ID_SIZE])
{
    unsigned char bytes[ID_BYTES];
    evutil_secure_rng_get_bytes(bytes, sizeof bytes);
    id_spell(id, bytes);
}
