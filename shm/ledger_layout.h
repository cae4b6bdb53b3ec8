/* The ledger's bytes, for ledger.c and its tests. LEDGER.md explains them. */
#pragma once

#include <stdint.h>

#include "shm/ledger.h"

#define LEDGER_MAGIC UINT64_C(0x524744454c444150) /* "PADLEDGR" */
#define LEDGER_VERSION 1
#define LEDGER_CHUNK_BYTES 256
#define LEDGER_MAX_BYTES ((size_t)1 << 30)
#define LEDGER_FIRST_BYTES LEDGER_LIVE_MAX_BYTES
#define LEDGER_MORE_BYTES 240
#define LEDGER_FLAG_LIVE 1

/* In chunk 0. */
typedef struct {
    uint64_t magic;
    uint32_t version;
    uint32_t chunk_bytes;
    uint32_t first_offset, more_offset; /* where a record's bytes start in its first chunk, and in the others */
    uint32_t used_chunks;               /* no chunk from here on has been handed out */
    uint32_t record_count;              /* off by one if the writer died just after a commit or a drop */
} ledger_header_t;

typedef struct {
    uint64_t sequence; /* the commit word: other than 0 only in the first chunk of a record */
    uint32_t next;     /* 0 ends the chain */
    uint32_t size;
    union {
        struct {
            uint64_t key;
            uint32_t replaces;
            uint16_t kind, flags;
            uint64_t checksum;
            unsigned char first[LEDGER_FIRST_BYTES];
        };
        unsigned char more[LEDGER_MORE_BYTES];
    };
} ledger_chunk_t;

_Static_assert(sizeof(ledger_chunk_t) == LEDGER_CHUNK_BYTES, "released ledgers have this layout");
_Static_assert(sizeof(ledger_header_t) == 32, "released ledgers have this layout");
