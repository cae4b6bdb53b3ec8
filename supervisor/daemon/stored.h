/* The ledger's records, as shm/LEDGER.md lists them. Those of core/records.h are the ones that may grow. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "os/spawn.h"

#define LEDGER_LINK "ledger"
#define LEDGER_SPARE_LINK "ledger.spare" /* one that is being made, or a copy for an upgrade to check */

enum {
    STORED_FORMAT = 1 /* raised only by a change that an earlier release would misread */
};

typedef enum {
    STORED_HOST = 1,
    STORED_CONFIG = 2,
    STORED_FLEET = 3,
    STORED_REVISION = 4,
    STORED_SERVER = 5,
    STORED_ALLOCATION = 6,
    STORED_PROCESS = 7,
    STORED_KEY = 8,
    STORED_PARTY = 9,
} stored_kind_t;

/* Comes before each of the core's records. A tail follows the record. */
typedef struct {
    uint64_t config; /* the key of a STORED_CONFIG, or 0 */
    uint32_t record_size, tail_size;
} stored_envelope_t;

/* The tail of STORED_HOST. */
typedef struct {
    uint32_t format;
    uint32_t stopping_by_signal;
    char log_dir[PATH_MAX]; /* where the running games write, whatever the configuration says by now */
} stored_host_t;

/* Signs tickets. */
typedef struct {
    uint32_t id;
    unsigned char secret[32];
} stored_key_t;

/* A live record, made before anything that it names. It is used in place, so it cannot grow. */
typedef struct {
    spawn_claim_t claim;
    char id[64];
    char cell[64];
    char wake[48];
    int64_t signalled_ms; /* CLOCK_BOOTTIME; whatever in its group is no younger than this is its own */
} stored_process_t;

_Static_assert(sizeof(stored_envelope_t) == 16 && sizeof(stored_process_t) == 200, "as shm/LEDGER.md has them");
