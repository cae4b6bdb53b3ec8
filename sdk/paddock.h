/* paddock.h: all that a game server, or a reader of the board, needs from Paddock.
 *
 * Include it from any number of C99 or C++ files. There is nothing to define and nothing to link.
 *
 *     paddock_t pd;
 *     if (paddock_open(&pd) < 0) return 1;
 *     int players = paddock_counter(&pd, "players");
 *     paddock_ready(&pd);                          // once the port is open
 *
 *     paddock_event_t event;                       // then once a frame:
 *     while (paddock_poll(&pd, &event) > 0) {
 *         switch (event.type) {
 *         case PADDOCK_EVENT_ALLOCATED: break;     // a match: event.slot, event.allocation, event.context
 *         case PADDOCK_EVENT_RELEASED: break;      // ended from outside: send its players away, then paddock_end
 *         case PADDOCK_EVENT_DRAIN: break;         // nothing new comes unless PADDOCK_EVENT_UNDRAIN follows
 *         case PADDOCK_EVENT_STOP: break;          // exit now
 *         default: break;                          // later releases add events
 *         }
 *     }
 *     paddock_counter_set(&pd, players, 3);
 *     paddock_end(&pd, allocation_id);             // the match is over
 *     paddock_close(&pd);
 *
 * Heartbeat   Polling and waiting are the heartbeat. Hang detection starts with the first of them, so a game that
 *             only opens and calls paddock_ready is a complete integration.
 * Failures    are negative, and paddock_strerror words them.
 * Threads     One thread polls or waits. Every other call on a paddock_t but open and close is safe from any thread.
 *             The SDK starts no thread and handles no signal. Counter calls make no system call, and nor does
 *             paddock_poll unless the game uses paddock_fd.
 * Local mode  Outside Paddock, and on other systems than Linux, the same calls work on private memory with one slot.
 *             If $PADDOCK_LOCAL_ALLOCATION is set, paddock_ready brings a pretend allocation with that context.
 *
 * The file has four parts: the game's calls, the reader's calls, the shared layout and the implementation.
 * Names that start with pdk_ or PDK_ are not for games.
 */
#ifndef PADDOCK_H
#define PADDOCK_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__linux__)
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>
#elif !defined(_WIN32)
#include <poll.h>
#endif

#ifdef _MSC_VER
#include <intrin.h>
#pragma warning(push)
#pragma warning(disable : 4996) /* getenv */
#endif

/* Define it, in one file, to build the public functions as exported symbols. */
#ifndef PADDOCK_API
#define PADDOCK_API static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ==== Part 1: the game ============================================================================================ */

/* A _SIZE counts the terminator. */
enum {
    PADDOCK_ID_SIZE = 64,
    PADDOCK_NAME_SIZE = 48,
    PADDOCK_VERSION_SIZE = 64,
    PADDOCK_ADDRESS_SIZE = 256,
    PADDOCK_ALLOCATION_SIZE = 40,
    PADDOCK_PATH_SIZE = 4096,
    PADDOCK_MAX_CONTEXT = 8192,
    PADDOCK_MAX_SLOTS = 256,
    PADDOCK_MAX_PORTS = 16,
    PADDOCK_MAX_COUNTERS = 32
};

enum {
    PADDOCK_LOCAL = 0,
    PADDOCK_HOSTED = 1
};

enum {
    PADDOCK_ERROR_SYSTEM = -1, /* errno has the cause */
    PADDOCK_ERROR_ARGUMENT = -2,
    PADDOCK_ERROR_NOT_OPEN = -3,
    PADDOCK_ERROR_BAD_CELL = -4,
    PADDOCK_ERROR_UNKNOWN = -5,
    PADDOCK_ERROR_FULL = -6,
    PADDOCK_ERROR_UNSUPPORTED = -7,
    PADDOCK_ERROR_NO_BOARD = -8,
    PADDOCK_ERROR_BAD_BOARD = -9,
    PADDOCK_ERROR_TORN = -10
};

enum {
    PADDOCK_EVENT_NONE = 0,
    PADDOCK_EVENT_ALLOCATED = 1,
    PADDOCK_EVENT_RELEASED = 2,
    PADDOCK_EVENT_DRAIN = 3,
    PADDOCK_EVENT_UNDRAIN = 4,
    PADDOCK_EVENT_STOP = 5
};

typedef struct {
    int32_t type;
    int32_t slot; /* -1, and the strings empty, unless the event is about an allocation */
    uint32_t context_length;
    uint32_t unused;
    char allocation[PADDOCK_ALLOCATION_SIZE];
    char context[PADDOCK_MAX_CONTEXT + 8];
    char spare[448];
} paddock_event_t;

/* Put it anywhere. Its fields are private. */
typedef struct paddock paddock_t;

/* Returns PADDOCK_HOSTED or PADDOCK_LOCAL; below 0 if hosted but unusable. One handle is open on a server at a time,
 * and a new one hears again of the allocations that are live. */
PADDOCK_API int paddock_open(paddock_t *pd);
PADDOCK_API void paddock_close(paddock_t *pd);
PADDOCK_API const char *paddock_strerror(int error);

/* The server can take matches. Ends a reservation, and never an allocation. */
PADDOCK_API int paddock_ready(paddock_t *pd);

/* Returns 1 with an event, or 0. */
PADDOCK_API int paddock_poll(paddock_t *pd, paddock_event_t *event);

/* Sleeps, beating, until there is an event (1), or until `timeout_ms` has passed or a signal handler has run (0).
 * -1 means no limit. */
PADDOCK_API int paddock_wait(paddock_t *pd, paddock_event_t *event, int timeout_ms);

/* A descriptor for the game's own event loop (Linux only). Call paddock_poll until it returns 0 whenever this is
 * readable, and at least every paddock_beat_interval_ms. From here on, a poll that returns 0 reads the descriptor,
 * without blocking. paddock_close closes it. */
PADDOCK_API int paddock_fd(paddock_t *pd);
PADDOCK_API int paddock_beat_interval_ms(const paddock_t *pd);

/* The match is over, and its slot can be given again. PADDOCK_ERROR_UNKNOWN if it is not live here. */
PADDOCK_API int paddock_end(paddock_t *pd, const char *allocation);

/* Give me nothing more, and replace me. */
PADDOCK_API int paddock_shutdown(paddock_t *pd);

/* Takes a slot for a match of the game's own and returns it; PADDOCK_EVENT_ALLOCATED follows with its id. Ends a
 * reservation. */
PADDOCK_API int paddock_allocate(paddock_t *pd);

/* Keeps the free slots from being allocated or scaled away, for `seconds` or, with 0, until paddock_ready. Returns how
 * many are reserved. */
PADDOCK_API int paddock_reserve(paddock_t *pd, int seconds);

/* Holds off the start and heartbeat deadlines for `seconds` from now, as for loading a map. 0 takes it back. */
PADDOCK_API int paddock_busy(paddock_t *pd, int seconds);

/* The number of a counter that the fleet declares, for the calls below. Local mode creates it. */
PADDOCK_API int paddock_counter(paddock_t *pd, const char *name);

/* A count is never below 0: setting one is refused, and adding stops there. Capacity is reported, not enforced. */
PADDOCK_API int paddock_counter_set(paddock_t *pd, int counter, int64_t count);
PADDOCK_API int64_t paddock_counter_add(paddock_t *pd, int counter, int64_t amount); /* returns the new count */
PADDOCK_API int64_t paddock_counter_get(const paddock_t *pd, int counter);
PADDOCK_API int64_t paddock_counter_capacity(const paddock_t *pd, int counter);
PADDOCK_API int paddock_counter_set_capacity(paddock_t *pd, int counter, int64_t capacity);

/* Counters and ports are numbered from 0; NULL past the last. */
PADDOCK_API const char *paddock_counter_name(const paddock_t *pd, int counter);
PADDOCK_API const char *paddock_port_name(const paddock_t *pd, int number);

/* The port with this name, or the first one for NULL. Local mode reads $PADDOCK_PORT_<NAME> or $PADDOCK_PORT. */
PADDOCK_API int paddock_port(const paddock_t *pd, const char *name);

/* The strings last until paddock_close. */
PADDOCK_API const char *paddock_id(const paddock_t *pd);
PADDOCK_API const char *paddock_fleet(const paddock_t *pd);
PADDOCK_API const char *paddock_version(const paddock_t *pd);
PADDOCK_API const char *paddock_address(const paddock_t *pd);
PADDOCK_API int paddock_index(const paddock_t *pd);
PADDOCK_API int paddock_slots(const paddock_t *pd);

/* ==== Part 2: readers of the board ================================================================================ */

enum {
    PADDOCK_SERVER_STARTING = 0,
    PADDOCK_SERVER_READY = 1,
    PADDOCK_SERVER_ALLOCATED = 2,
    PADDOCK_SERVER_RESERVED = 3,
    PADDOCK_SERVER_DRAINING = 4,
    PADDOCK_SERVER_STOPPING = 5,
    PADDOCK_SERVER_EXITED = 6
};

enum {
    PADDOCK_FLEET_PERSISTENT = 1,
    PADDOCK_FLEET_STOPPED = 2,
    PADDOCK_FLEET_DRAINING = 4,
    PADDOCK_FLEET_REMOVED = 8
};

enum {
    PADDOCK_UPSTREAM_CAPACITY = 0,
    PADDOCK_UPSTREAM_WEBHOOK = 1
};

typedef enum {
    PADDOCK_BOARD_FLEETS = 2,
    PADDOCK_BOARD_REVISIONS = 3,
    PADDOCK_BOARD_SERVERS = 4,
    PADDOCK_BOARD_SLOTS = 5,
    PADDOCK_BOARD_UPSTREAMS = 7
} paddock_board_table_t;

typedef struct {
    int64_t count, capacity;
} paddock_counter_value_t;

typedef struct {
    char name[256];
    char address[PADDOCK_ADDRESS_SIZE];
    char region[64];
    char release[32];
    char start_id[40];
    int64_t started_unix_ms;
    int32_t pid;
    uint32_t draining, stopping;
    char log_dir[PADDOCK_PATH_SIZE];
    char cgroup[1024];
    char listen[64];          /* api.listen, or "" */
    char listen_problem[256]; /* why nothing listens there, or "" */
    char spare[1172];
} paddock_board_host_t;

typedef struct {
    char name[PADDOCK_NAME_SIZE];
    char version[PADDOCK_VERSION_SIZE];
    uint32_t revision;
    uint32_t starting, ready, allocated, reserved, draining, stopping;
    uint32_t waiting;  /* backing off */
    uint32_t outdated; /* of an earlier revision */
    uint32_t free_slots, wanted;
    uint32_t flags; /* PADDOCK_FLEET_ */
    uint32_t failures;
    uint32_t held; /* persistent servers that stay down until they are started */
    int64_t retry_at_unix_ms;
    char problem[256];
    char failed_server[PADDOCK_ID_SIZE];
    char last_output[1024];
    char spare[264];
} paddock_board_fleet_t;

typedef struct {
    char fleet[PADDOCK_NAME_SIZE];
    char version[PADDOCK_VERSION_SIZE];
    uint32_t number, slots, port_count, counter_count;
    char port_names[PADDOCK_MAX_PORTS][PADDOCK_NAME_SIZE];
    char counter_names[PADDOCK_MAX_COUNTERS][PADDOCK_NAME_SIZE];
    char spare[120];
} paddock_board_revision_t;

/* Its revision has the names of its ports and counters. */
typedef struct {
    char id[PADDOCK_ID_SIZE];
    uint32_t fleet_row, revision_row, index;
    int32_t pid;
    uint32_t state; /* PADDOCK_SERVER_ */
    uint32_t matches;
    int64_t started_unix_ms;
    uint32_t free_slots, port_count, counter_count;
    uint16_t ports[PADDOCK_MAX_PORTS];
    char cause[64]; /* of a drain or stop */
    char spare[108];
    paddock_counter_value_t counters[PADDOCK_MAX_COUNTERS];
} paddock_board_server_t;

/* One for each occupied slot. */
typedef struct {
    char server[PADDOCK_ID_SIZE];
    char allocation[PADDOCK_ALLOCATION_SIZE];
    int64_t since_unix_ms;
    uint32_t server_row, slot, released;
    char spare[60];
} paddock_board_slot_t;

/* One for each upstream and each webhook. */
typedef struct {
    char origin[288]; /* its URL without the path, which may be a secret */
    char problem[256];
    uint32_t kind;     /* PADDOCK_UPSTREAM_ */
    uint32_t failures; /* in a row */
    int64_t delivered_unix_ms, retry_at_unix_ms;
    uint64_t sequence, lost; /* a webhook's: the last event that is dealt with, and how many it was told were lost */
    uint32_t key;            /* tells apart those of one origin */
    char spare[44];
} paddock_board_upstream_t;

typedef struct {
    uint64_t sequence; /* from 1 */
    int64_t unix_ms;
    char type[24];
    char fleet[PADDOCK_NAME_SIZE];
    char server[PADDOCK_ID_SIZE];
    char allocation[PADDOCK_ALLOCATION_SIZE];
    char message[200];
    uint32_t index;
    char spare[44];
} paddock_board_event_t;

/* For one thread at a time. Its fields are private. */
typedef struct paddock_board paddock_board_t;

/* The default runtime directory: $PADDOCK_DIR, else /run/paddock if it has a board, else $XDG_RUNTIME_DIR/paddock,
 * else /tmp/paddock-UID. */
PADDOCK_API int paddock_board_directory(char *directory, size_t size);

/* NULL means the default directory. PADDOCK_ERROR_NO_BOARD if there is none; one that a supervisor left still opens. */
PADDOCK_API int paddock_board_open(paddock_board_t *board, const char *directory);
PADDOCK_API void paddock_board_close(paddock_board_t *board);

/* Returns 1 if a supervisor is running, or 0. Moves to the newest board, so call it before each pass over the rows. */
PADDOCK_API int paddock_board_running(paddock_board_t *board);

/* No row at or past this number is in use. */
PADDOCK_API uint32_t paddock_board_rows(const paddock_board_t *board, paddock_board_table_t table);

/* Each returns 1 with a consistent copy of one row, 0 if the row is not in use, or PADDOCK_ERROR_TORN if the supervisor
 * stopped while writing it. */
PADDOCK_API int paddock_board_host(const paddock_board_t *board, paddock_board_host_t *host);
PADDOCK_API int paddock_board_fleet(const paddock_board_t *board, uint32_t row, paddock_board_fleet_t *fleet);
PADDOCK_API int paddock_board_revision(const paddock_board_t *board, uint32_t row, paddock_board_revision_t *revision);
PADDOCK_API int paddock_board_server(const paddock_board_t *board, uint32_t row, paddock_board_server_t *server);
PADDOCK_API int paddock_board_slot(const paddock_board_t *board, uint32_t row, paddock_board_slot_t *slot);
PADDOCK_API int paddock_board_upstream(const paddock_board_t *board, uint32_t row, paddock_board_upstream_t *upstream);

/* Returns 1 with the next event, from the oldest that is kept, or 0. `*lost` (optional) is how many were overwritten
 * unread before this one. Moves to the newest board. */
PADDOCK_API int paddock_board_next_event(paddock_board_t *board, paddock_board_event_t *event, uint64_t *lost);

/* The newest event's sequence, or 0. To miss nothing, seek after it and then read the rows. */
PADDOCK_API uint64_t paddock_board_last_sequence(const paddock_board_t *board);
PADDOCK_API void paddock_board_seek_after(paddock_board_t *board, uint64_t sequence);

PADDOCK_API const char *paddock_server_state_name(uint32_t state);

/* ==== Part 3: the shared layout, which shm/README.md specifies ==================================================== */

#if defined(__GNUC__) || defined(__clang__)
typedef uint64_t pdk_word_t __attribute__((aligned(8))); /* also where the ABI would settle for 4 */
#define PDK_SLOW_PATH static __attribute__((noinline, unused))
#else
typedef uint64_t pdk_word_t;
#define PDK_SLOW_PATH static inline
#endif

#define PDK_CELL_MAGIC 0x4c454350u  /* "PCEL" */
#define PDK_BOARD_MAGIC 0x44524250u /* "PBRD" */

enum {
    PDK_LAYOUT_VERSION = 1,
    PDK_SECTIONS = 16,
    PDK_LINE_BYTES = 64,
    PDK_PAGE_BYTES = 4096,
    PDK_RING_ENTRIES = 32,
    PDK_WAKE_NAME_SIZE = 48,
    PDK_DEFAULT_BEAT_MS = 1000
};

typedef struct {
    uint32_t offset, record_size, count;
} pdk_section_t;

typedef struct {
    uint32_t magic, version, size, unused;
    pdk_section_t sections[PDK_SECTIONS];
} pdk_header_t;

enum {
    PDK_CELL_IDENTITY,
    PDK_CELL_ORDERS,
    PDK_CELL_PULSE,
    PDK_CELL_REQUESTS,
    PDK_CELL_RING,
    PDK_CELL_COUNTERS,
    PDK_CELL_SLOTS,
    PDK_CELL_DELIVERED,
    PDK_CELL_ALLOCATIONS,
    PDK_CELL_PORTS,
    PDK_CELL_COUNTER_NAMES,
    PDK_CELL_CONTEXTS,
    PDK_CELL_SECTIONS
};

/* The low byte of a slot word. The rest is its generation. */
enum {
    PADDOCK_SLOT_FREE = 0,
    PADDOCK_SLOT_CLAIMED = 1,
    PADDOCK_SLOT_ALLOCATED = 2,
    PADDOCK_SLOT_RELEASED = 3,
    PADDOCK_SLOT_ENDED = 4,
    PADDOCK_SLOT_SELF = 5,
    PADDOCK_SLOT_RESERVED = 6,
    PADDOCK_SLOT_CLOSED = 7
};

enum {
    PDK_ORDER_DRAIN = 1,
    PDK_ORDER_STOP = 2
};

typedef struct {
    char id[PADDOCK_ID_SIZE];
    char fleet[PADDOCK_NAME_SIZE];
    char version[PADDOCK_VERSION_SIZE];
    char address[PADDOCK_ADDRESS_SIZE];
    char wake_name[PDK_WAKE_NAME_SIZE];
    uint32_t index;
} pdk_identity_t;

typedef struct {
    uint32_t news; /* how many ring entries have been written; the futex */
    uint32_t orders;
    uint32_t beat_interval_ms;
} pdk_orders_t;

typedef struct {
    pdk_word_t beat;
    pdk_word_t busy_until_ms;
    uint32_t request_sequence;
    uint32_t unused;
} pdk_pulse_t;

typedef struct {
    pdk_word_t reserve_until_ms;
    uint32_t ready, shutdown;
    uint32_t rung, sleeping, armed;
    uint32_t doorbell;
} pdk_requests_t;

typedef struct {
    pdk_word_t count, capacity;
} pdk_counter_t;

typedef struct {
    char id[PADDOCK_ALLOCATION_SIZE];
    uint32_t context_length;
    uint32_t unused;
} pdk_allocation_t;

typedef struct {
    char name[PADDOCK_NAME_SIZE];
    uint32_t port;
} pdk_port_t;

/* The tables between them are paddock_board_table_t. */
enum {
    PDK_BOARD_STATE = 0,
    PDK_BOARD_HOST = 1,
    PDK_BOARD_EVENTS = 6,
    PDK_BOARD_SECTIONS = 8
};

typedef struct {
    pdk_word_t last_sequence;
    pdk_word_t history; /* the same on boards that continue one another's events */
    uint32_t moved;
    uint32_t unused;
    uint32_t high_water[PDK_SECTIONS];
} pdk_board_state_t;

/* Comes before each record of the board but its state. */
typedef struct {
    uint32_t sequence; /* odd while the row is being written */
    uint32_t used;
} pdk_row_t;

#define PDK_ASSERT_SIZE(type, bytes) typedef char pdk_size_of_##type[sizeof(type) == (bytes) ? 1 : -1]
PDK_ASSERT_SIZE(paddock_event_t, 8704);
PDK_ASSERT_SIZE(paddock_board_host_t, 7280);
PDK_ASSERT_SIZE(paddock_board_fleet_t, 1784);
PDK_ASSERT_SIZE(paddock_board_revision_t, 2552);
PDK_ASSERT_SIZE(paddock_board_server_t, 824);
PDK_ASSERT_SIZE(paddock_board_slot_t, 184);
PDK_ASSERT_SIZE(paddock_board_upstream_t, 632);
PDK_ASSERT_SIZE(paddock_board_event_t, 440);
PDK_ASSERT_SIZE(pdk_header_t, 208);
PDK_ASSERT_SIZE(pdk_identity_t, 484);
PDK_ASSERT_SIZE(pdk_pulse_t, 24);
PDK_ASSERT_SIZE(pdk_requests_t, 32);
PDK_ASSERT_SIZE(pdk_allocation_t, 48);
PDK_ASSERT_SIZE(pdk_port_t, 52);
PDK_ASSERT_SIZE(pdk_board_state_t, 88);

/* A mapped object, with a checked copy of its header. */
typedef struct {
    char *memory;
    pdk_header_t header;
} pdk_view_t;

struct paddock {
    pdk_pulse_t *pulse; /* NULL unless open */
    pdk_orders_t *orders;
    pdk_requests_t *requests;
    const pdk_identity_t *identity;
    uint32_t cursor;    /* the next ring entry */
    uint32_t scan_slot; /* the next slot of a full scan; past the last when there is none */
    uint32_t told;      /* the orders that were delivered */
    uint32_t settled;   /* nothing is left to deliver from before `cursor` */
    uint32_t wake_fd_plus_one;
    uint32_t counter_count;
    uint32_t lock; /* for making the descriptor, and local counters */
    int hosted;
    int cell_fd;
    uint64_t cell_device, cell_inode;
    pdk_view_t cell;
};

struct paddock_board {
    pdk_view_t view;
    int fd;
    uint64_t device, inode;
    uint64_t next_sequence; /* 0: the oldest that is kept */
    char path[PADDOCK_PATH_SIZE + 8];
};

/* ==== Part 4: the implementation ================================================================================== */

/* ---- Atomics. Stores release; everything else is sequentially consistent, so that no fence is needed. */

#if defined(__GNUC__) || defined(__clang__)
#define PDK_ATOMICS(bits, type)                                                                                        \
    typedef type pdk_shared##bits##_t;                                                                                 \
    static inline uint##bits##_t pdk_load##bits(const pdk_shared##bits##_t *word)                                      \
    {                                                                                                                  \
        return __atomic_load_n(word, __ATOMIC_SEQ_CST);                                                                \
    }                                                                                                                  \
    static inline void pdk_store##bits(pdk_shared##bits##_t *word, uint##bits##_t value)                               \
    {                                                                                                                  \
        __atomic_store_n(word, value, __ATOMIC_RELEASE);                                                               \
    }                                                                                                                  \
    static inline int pdk_swap##bits(pdk_shared##bits##_t *word, uint##bits##_t expected, uint##bits##_t desired)      \
    {                                                                                                                  \
        return __atomic_compare_exchange_n(word, &expected, desired, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);           \
    }
PDK_ATOMICS(32, uint32_t)   /* NOLINT(readability-non-const-parameter): the builtins write through it */
PDK_ATOMICS(64, pdk_word_t) /* NOLINT(readability-non-const-parameter) */

static inline uint32_t pdk_exchange32(pdk_shared32_t *word,
                                      uint32_t value) /* NOLINT(readability-non-const-parameter) */
{
    return __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);
}

static inline void pdk_increment32(pdk_shared32_t *word) /* NOLINT(readability-non-const-parameter) */
{
    __atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST);
}
#else
static inline uint32_t pdk_load32(const uint32_t *word)
{
    return (uint32_t)_InterlockedCompareExchange((volatile long *)word, 0, 0);
}

static inline uint32_t pdk_exchange32(uint32_t *word, uint32_t value)
{
    return (uint32_t)_InterlockedExchange((volatile long *)word, (long)value);
}

static inline void pdk_store32(uint32_t *word, uint32_t value)
{
    pdk_exchange32(word, value);
}

static inline void pdk_increment32(uint32_t *word)
{
    _InterlockedIncrement((volatile long *)word);
}

static inline uint64_t pdk_load64(const pdk_word_t *word)
{
    return (uint64_t)_InterlockedCompareExchange64((volatile __int64 *)word, 0, 0);
}

static inline int pdk_swap64(pdk_word_t *word, uint64_t expected, uint64_t desired)
{
    __int64 found = _InterlockedCompareExchange64((volatile __int64 *)word, (__int64)desired, (__int64)expected);
    return (uint64_t)found == expected;
}

static inline void pdk_store64(pdk_word_t *word, uint64_t value)
{
    while (!pdk_swap64(word, pdk_load64(word), value))
        continue;
}
#endif

/* Copies memory that may be overwritten meanwhile, a word at a time, so that a later load of its sequence count or
 * generation cannot pass the copy. `size` is rounded up to 4. Pairs with pdk_copy_in. */
static inline void pdk_copy_out(void *target, const void *shared, size_t size)
{
    for (size_t i = 0; i * 4 < size; i++) {
        uint32_t word = pdk_load32((const uint32_t *)shared + i);
        memcpy((char *)target + i * 4, &word, 4);
    }
}

/* Reads exactly `size` bytes, and pads the last word with zeros. */
static inline void pdk_copy_in(void *shared, const void *source, size_t size)
{
    uint32_t word;
    for (size_t i = 0; i < size / 4; i++) {
        memcpy(&word, (const char *)source + i * 4, 4);
        pdk_store32((uint32_t *)shared + i, word);
    }
    if (size % 4) {
        word = 0;
        memcpy(&word, (const char *)source + (size - size % 4), size % 4);
        pdk_store32((uint32_t *)shared + size / 4, word);
    }
}

/* ---- Sections */

static inline void *pdk_record(const pdk_view_t *view, int section, uint32_t number)
{
    const pdk_section_t *place = &view->header.sections[section];
    return view->memory + place->offset + (size_t)number * place->record_size;
}

static inline uint32_t pdk_count(const pdk_view_t *view, int section)
{
    return view->header.sections[section].count;
}

static inline void pdk_begin_layout(pdk_header_t *header, uint32_t magic)
{
    memset(header, 0, sizeof *header);
    header->magic = magic;
    header->version = PDK_LAYOUT_VERSION;
    header->size = (uint32_t)sizeof *header;
}

static inline void pdk_add_section(pdk_header_t *header, int section, size_t record_size, uint32_t count,
                                   uint32_t alignment)
{
    pdk_section_t *place = &header->sections[section];
    place->offset = (header->size + alignment - 1) / alignment * alignment;
    place->record_size = (uint32_t)record_size;
    place->count = count;
    header->size = place->offset + place->record_size * count;
}

static inline size_t pdk_cell_record_size(int section)
{
    static const size_t sizes[PDK_CELL_SECTIONS] = {
        sizeof(pdk_identity_t),   sizeof(pdk_orders_t),  sizeof(pdk_pulse_t), sizeof(pdk_requests_t),
        sizeof(pdk_word_t),       sizeof(pdk_counter_t), sizeof(pdk_word_t),  sizeof(pdk_word_t),
        sizeof(pdk_allocation_t), sizeof(pdk_port_t),    PADDOCK_NAME_SIZE,   PADDOCK_MAX_CONTEXT};
    return sizes[section];
}

static inline void pdk_lay_out_cell(pdk_header_t *header, uint32_t slots, uint32_t ports, uint32_t counters)
{
    const uint32_t counts[PDK_CELL_SECTIONS] = {1,     1,     1,     1,     PDK_RING_ENTRIES, counters,
                                                slots, slots, slots, ports, counters,         slots};
    pdk_begin_layout(header, PDK_CELL_MAGIC);
    for (int section = 0; section < PDK_CELL_SECTIONS; section++)
        pdk_add_section(header, section, pdk_cell_record_size(section), counts[section],
                        section == PDK_CELL_CONTEXTS ? PDK_PAGE_BYTES : PDK_LINE_BYTES);
}

/* A later release may have longer records, and more sections. */
static inline int pdk_section_fits(const pdk_header_t *header, int section, size_t record_size, uint32_t least_count)
{
    const pdk_section_t *place = &header->sections[section];
    const uint32_t alignment = record_size % 8 ? 4 : 8;
    return place->offset % 8 == 0 && place->record_size % alignment == 0 && place->record_size >= record_size &&
           place->count >= least_count && place->offset + (uint64_t)place->record_size * place->count <= header->size;
}

static inline int pdk_cell_is_sound(const pdk_header_t *header)
{
    const uint32_t slots = header->sections[PDK_CELL_SLOTS].count;
    const uint32_t counters = header->sections[PDK_CELL_COUNTERS].count;
    const uint32_t least[PDK_CELL_SECTIONS] = {1, 1, 1, 1, 1, 0, 1, slots, slots, 0, counters, slots};
    for (int section = 0; section < PDK_CELL_SECTIONS; section++)
        if (!pdk_section_fits(header, section, pdk_cell_record_size(section), least[section]))
            return 0;
    return header->magic == PDK_CELL_MAGIC;
}

static inline uint64_t paddock_slot_word(uint64_t generation, unsigned state)
{
    return generation << 8 | state;
}

static inline unsigned paddock_slot_state(uint64_t word)
{
    return (unsigned)(word & 0xff);
}

static inline uint64_t paddock_slot_generation(uint64_t word)
{
    return word >> 8;
}

/* An entry names the record to look at, and carries its own position so that a lapped reader can tell. */
static inline uint64_t pdk_ring_entry(uint32_t position, uint32_t section, uint32_t record)
{
    return (uint64_t)(uint32_t)(position + 1) << 32 | section << 24 | record;
}

/* A decimal number up to `limit`, or -1. */
static inline int pdk_parse_number(const char *text, long limit)
{
    if (!text || *text < '0' || *text > '9')
        return -1;
    char *end;
    long number = strtol(text, &end, 10);
    return *end || number > limit ? -1 : (int)number;
}

/* ---- The system */

#ifdef _WIN32
__declspec(dllimport) void __stdcall Sleep(unsigned long milliseconds);
#endif

static inline void pdk_pause_1_ms(void)
{
#ifdef _WIN32
    Sleep(1);
#else
    poll(NULL, 0, 1);
#endif
}

static inline void pdk_lock(paddock_t *pd)
{
    while (pdk_exchange32(&pd->lock, 1))
        pdk_pause_1_ms();
}

static inline void pdk_unlock(paddock_t *pd)
{
    pdk_store32(&pd->lock, 0);
}

#ifdef __linux__

/* Strict C hides these three, and a header cannot ask for them once libc has been included. */
typedef struct {
    long seconds, nanoseconds;
} pdk_time_t;
extern long pdk_syscall(long number, ...) __asm__("syscall");
extern int pdk_clock_gettime(int clock, pdk_time_t *time) __asm__("clock_gettime");
#ifdef __LP64__
extern ssize_t pdk_pwrite(int fd, const void *bytes, size_t size, int64_t offset) __asm__("pwrite");
#else
extern ssize_t pdk_pwrite(int fd, const void *bytes, size_t size, int64_t offset) __asm__("pwrite64");
#endif

enum {
    PDK_CLOCK_MONOTONIC = 1,
    PDK_FUTEX_WAIT = 0,
    PDK_FUTEX_WAKE = 1,
    PDK_O_CLOEXEC = SOCK_CLOEXEC
};

static inline uint64_t pdk_now_ms(void)
{
    pdk_time_t now = {0, 0};
    pdk_clock_gettime(PDK_CLOCK_MONOTONIC, &now);
    return (uint64_t)now.seconds * 1000 + (uint64_t)now.nanoseconds / 1000000;
}

static inline void pdk_futex_wake(uint32_t *word)
{
    pdk_syscall(SYS_futex, word, (long)PDK_FUTEX_WAKE, (long)INT32_MAX, 0L, 0L, 0L);
}

/* Returns the time slept, or -1 after a signal handler. */
static inline int64_t pdk_sleep(paddock_t *pd, int limit_ms)
{
    const pdk_time_t limit = {limit_ms / 1000, limit_ms % 1000 * 1000000L};
    const uint64_t start_ms = pdk_now_ms();
    /* The supervisor raises `news` and then reads `sleeping`; the kernel looks at `news` again for us. */
    pdk_exchange32(&pd->requests->sleeping, 1);
    long result = pdk_syscall(SYS_futex, &pd->orders->news, (long)PDK_FUTEX_WAIT, (long)pd->cursor, &limit, 0L, 0L);
    pdk_store32(&pd->requests->sleeping, 0);
    return result < 0 && errno == EINTR ? -1 : (int64_t)(pdk_now_ms() - start_ms);
}

/* An empty name makes bind choose one. */
static inline socklen_t pdk_wake_address(struct sockaddr_un *address, const char name[PDK_WAKE_NAME_SIZE])
{
    size_t length = 0;
    while (length < PDK_WAKE_NAME_SIZE && name[length])
        length++;
    memset(address, 0, sizeof *address);
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (length ? length + 1 : 0));
}

static inline void pdk_make_readable(int fd)
{
    struct sockaddr_un address;
    socklen_t length = sizeof address;
    if (getsockname(fd, (struct sockaddr *)&address, &length) == 0)
        sendto(fd, "", 1, 0, (struct sockaddr *)&address, length);
}

static inline void pdk_wake_self(paddock_t *pd)
{
    const uint32_t fd_plus_one = pdk_load32(&pd->wake_fd_plus_one);
    pdk_futex_wake(&pd->orders->news);
    if (fd_plus_one)
        pdk_make_readable((int)fd_plus_one - 1);
}

static inline void pdk_close_keeping_errno(int fd)
{
    const int cause = errno;
    close(fd);
    errno = cause;
}

static inline int pdk_open_wake_socket(paddock_t *pd)
{
    struct sockaddr_un address;
    const socklen_t length = pdk_wake_address(&address, pd->identity->wake_name);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return PADDOCK_ERROR_SYSTEM;
    if (bind(fd, (struct sockaddr *)&address, length) < 0) {
        pdk_close_keeping_errno(fd);
        return PADDOCK_ERROR_SYSTEM;
    }
    pdk_exchange32(&pd->wake_fd_plus_one, (uint32_t)fd + 1);
    pdk_make_readable(fd); /* so that the game polls, which delivers what is waiting and arms the socket */
    return fd;
}

/* Any local process can send to the socket, so it is read whether or not the supervisor did, and only so far. */
static inline void pdk_empty_wake_socket(int fd)
{
    char byte;
    for (int i = 0; i < 16 && recv(fd, &byte, 1, MSG_DONTWAIT) >= 0; i++)
        continue;
}

static inline int pdk_is_file(const struct stat *status, uint64_t device, uint64_t inode)
{
    return (uint64_t)status->st_dev == device && (uint64_t)status->st_ino == inode;
}

/* A game may have closed the descriptor, and its number may be a saved game by now. An unrung request is still found,
 * by its sequence, when the supervisor next samples. */
static inline void pdk_ring_doorbell(paddock_t *pd)
{
    struct stat status;
    if (fstat(pd->cell_fd, &status) == 0 && pdk_is_file(&status, pd->cell_device, pd->cell_inode))
        pdk_pwrite(pd->cell_fd, "\1", 1, (char *)&pd->requests->doorbell - pd->cell.memory);
}

/* Maps an object if `is_sound` accepts its header. Returns `refusal` if not. */
static inline int pdk_map(pdk_view_t *view, int fd, int protection, struct stat *status,
                          int (*is_sound)(const pdk_header_t *), int refusal)
{
    if (fstat(fd, status) < 0 || !S_ISREG(status->st_mode) || status->st_size < (off_t)sizeof view->header)
        return refusal;
    void *memory = mmap(NULL, sizeof view->header, protection, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return errno == ENOMEM ? (int)PADDOCK_ERROR_SYSTEM : refusal;
    memcpy(&view->header, memory, sizeof view->header);
    munmap(memory, sizeof view->header);
    if (!is_sound(&view->header) || view->header.size > (uint64_t)status->st_size)
        return refusal;
    memory = mmap(NULL, view->header.size, protection, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return PADDOCK_ERROR_SYSTEM;
    view->memory = (char *)memory;
    return 0;
}

static inline int pdk_map_cell(paddock_t *pd)
{
    const char *number = getenv("PADDOCK_CELL_FD");
    if (!number || !*number)
        return PADDOCK_LOCAL;
    struct stat status;
    pd->cell_fd = pdk_parse_number(number, INT32_MAX);
    if (pd->cell_fd < 0)
        return PADDOCK_ERROR_BAD_CELL;
    int result =
        pdk_map(&pd->cell, pd->cell_fd, PROT_READ | PROT_WRITE, &status, pdk_cell_is_sound, PADDOCK_ERROR_BAD_CELL);
    if (result < 0)
        return result;
    pd->cell_device = (uint64_t)status.st_dev;
    pd->cell_inode = (uint64_t)status.st_ino;
    return PADDOCK_HOSTED;
}

/* The inherited descriptor stays open, for the next paddock_open. */
static inline void pdk_release_system(paddock_t *pd)
{
    if (pd->wake_fd_plus_one)
        close((int)pd->wake_fd_plus_one - 1);
    if (pd->hosted)
        munmap(pd->cell.memory, pd->cell.header.size);
}

#else /* Local mode only: nobody reads a deadline, and waiting looks again every few milliseconds. */

static inline uint64_t pdk_now_ms(void)
{
    return 0;
}

static inline int64_t pdk_sleep(paddock_t *pd, int limit_ms)
{
    const int slice_ms = limit_ms < 16 ? limit_ms : 16;
    (void)pd;
#ifdef _WIN32
    Sleep((unsigned long)slice_ms);
#else
    poll(NULL, 0, slice_ms);
#endif
    return slice_ms;
}

#define pdk_wake_self(pd) ((void)(pd))
#define pdk_open_wake_socket(pd) ((int)PADDOCK_ERROR_UNSUPPORTED)
#define pdk_empty_wake_socket(fd) ((void)(fd))
#define pdk_ring_doorbell(pd) ((void)(pd))
#define pdk_map_cell(pd) ((int)PADDOCK_LOCAL)
#define pdk_release_system(pd) ((void)(pd))

#endif

/* ---- Opening */

static inline pdk_word_t *pdk_slot(const paddock_t *pd, uint32_t slot)
{
    return (pdk_word_t *)pdk_record(&pd->cell, PDK_CELL_SLOTS, slot);
}

static inline pdk_word_t *pdk_delivered(const paddock_t *pd, uint32_t slot)
{
    return (pdk_word_t *)pdk_record(&pd->cell, PDK_CELL_DELIVERED, slot);
}

static inline pdk_allocation_t *pdk_allocation(const paddock_t *pd, uint32_t slot)
{
    return (pdk_allocation_t *)pdk_record(&pd->cell, PDK_CELL_ALLOCATIONS, slot);
}

static inline uint32_t pdk_slot_count(const paddock_t *pd)
{
    return pdk_count(&pd->cell, PDK_CELL_SLOTS);
}

static inline int pdk_make_local_cell(paddock_t *pd)
{
    pdk_lay_out_cell(&pd->cell.header, 1, 0, PADDOCK_MAX_COUNTERS);
    pd->cell.memory = (char *)calloc(1, pd->cell.header.size);
    if (!pd->cell.memory)
        return PADDOCK_ERROR_SYSTEM;
    pdk_identity_t *identity = (pdk_identity_t *)pdk_record(&pd->cell, PDK_CELL_IDENTITY, 0);
    const char *address = getenv("PADDOCK_ADDRESS");
    snprintf(identity->id, sizeof identity->id, "local");
    snprintf(identity->fleet, sizeof identity->fleet, "local");
    snprintf(identity->address, sizeof identity->address, "%s", address && *address ? address : "127.0.0.1");
    return PADDOCK_LOCAL;
}

/* Starts with a full scan, and with nothing delivered. */
static inline void pdk_attach(paddock_t *pd, int hosted)
{
    pd->hosted = hosted;
    pd->identity = (const pdk_identity_t *)pdk_record(&pd->cell, PDK_CELL_IDENTITY, 0);
    pd->orders = (pdk_orders_t *)pdk_record(&pd->cell, PDK_CELL_ORDERS, 0);
    pd->pulse = (pdk_pulse_t *)pdk_record(&pd->cell, PDK_CELL_PULSE, 0);
    pd->requests = (pdk_requests_t *)pdk_record(&pd->cell, PDK_CELL_REQUESTS, 0);
    pd->counter_count = hosted ? pdk_count(&pd->cell, PDK_CELL_COUNTERS) : 0;
    pd->cursor = pdk_load32(&pd->orders->news);
    for (uint32_t slot = 0; slot < pdk_slot_count(pd); slot++)
        pdk_store64(pdk_delivered(pd, slot), 0);
    pdk_store32(&pd->requests->rung, 0); /* a predecessor may have died before it rang */
}

PADDOCK_API int paddock_open(paddock_t *pd)
{
    memset(pd, 0, sizeof *pd);
    int mode = pdk_map_cell(pd);
    if (mode == PADDOCK_LOCAL)
        mode = pdk_make_local_cell(pd);
    if (mode >= 0)
        pdk_attach(pd, mode == PADDOCK_HOSTED);
    return mode;
}

PADDOCK_API void paddock_close(paddock_t *pd)
{
    if (!pd || !pd->pulse)
        return;
    pdk_release_system(pd);
    if (!pd->hosted)
        free(pd->cell.memory);
    memset(pd, 0, sizeof *pd);
}

PADDOCK_API const char *paddock_strerror(int error)
{
    switch (error) {
    case PADDOCK_ERROR_SYSTEM:
        return "a system call failed";
    case PADDOCK_ERROR_ARGUMENT:
        return "an argument is missing or out of range";
    case PADDOCK_ERROR_NOT_OPEN:
        return "the handle is not open";
    case PADDOCK_ERROR_BAD_CELL:
        return "PADDOCK_CELL_FD does not name an open cell; a wrapper may have closed the descriptor";
    case PADDOCK_ERROR_UNKNOWN:
        return "this server has no such counter, port or live allocation";
    case PADDOCK_ERROR_FULL:
        return "no slot or counter is free";
    case PADDOCK_ERROR_UNSUPPORTED:
        return "this call needs Linux";
    case PADDOCK_ERROR_NO_BOARD:
        return "the runtime directory has no board";
    case PADDOCK_ERROR_BAD_BOARD:
        return "the runtime directory's board is damaged, or is not a board";
    case PADDOCK_ERROR_TORN:
        return "the supervisor stopped while writing this row";
    default:
        return error >= 0 ? "success" : "unknown error";
    }
}

/* ---- Events */

static inline int pdk_is_live(uint64_t word)
{
    return paddock_slot_state(word) == PADDOCK_SLOT_ALLOCATED || paddock_slot_state(word) == PADDOCK_SLOT_RELEASED;
}

static inline int pdk_deliver_order(paddock_t *pd, paddock_event_t *event, int type, uint32_t order)
{
    pd->told ^= order;
    event->type = type;
    event->slot = -1;
    event->context_length = 0;
    event->allocation[0] = event->context[0] = '\0';
    return 1;
}

static inline int pdk_order_event(paddock_t *pd, uint32_t orders, paddock_event_t *event)
{
    if ((orders ^ pd->told) & PDK_ORDER_DRAIN)
        return pdk_deliver_order(pd, event, orders & PDK_ORDER_DRAIN ? PADDOCK_EVENT_DRAIN : PADDOCK_EVENT_UNDRAIN,
                                 PDK_ORDER_DRAIN);
    if (orders & ~pd->told & PDK_ORDER_STOP)
        return pdk_deliver_order(pd, event, PADDOCK_EVENT_STOP, PDK_ORDER_STOP);
    return 0;
}

/* Fails if the slot was freed meanwhile, since the copy may then be of two allocations. */
static inline int pdk_copy_allocation(const paddock_t *pd, uint32_t slot, uint64_t word, paddock_event_t *event)
{
    const pdk_allocation_t *allocation = pdk_allocation(pd, slot);
    uint32_t length = pdk_load32(&allocation->context_length);
    if (length > PADDOCK_MAX_CONTEXT)
        length = PADDOCK_MAX_CONTEXT;
    pdk_copy_out(event->allocation, allocation->id, sizeof event->allocation);
    pdk_copy_out(event->context, pdk_record(&pd->cell, PDK_CELL_CONTEXTS, slot), length);
    event->allocation[sizeof event->allocation - 1] = event->context[length] = '\0';
    event->context_length = length;
    event->slot = (int32_t)slot;
    return paddock_slot_generation(pdk_load64(pdk_slot(pd, slot))) == paddock_slot_generation(word);
}

/* A slot's `delivered` word is the last of its words that the game was told of, so the difference is the news. */
static inline int pdk_slot_event(paddock_t *pd, uint32_t slot, paddock_event_t *event)
{
    const uint64_t word = pdk_load64(pdk_slot(pd, slot));
    const uint64_t delivered = pdk_load64(pdk_delivered(pd, slot));
    const uint64_t allocated = paddock_slot_word(paddock_slot_generation(word), PADDOCK_SLOT_ALLOCATED);
    const int known = pdk_is_live(delivered) && paddock_slot_generation(delivered) == paddock_slot_generation(word);
    if (!pdk_is_live(word) || (known && delivered >= word))
        return 0;
    if (!known && pd->told & PDK_ORDER_DRAIN) /* nothing new comes before UNDRAIN, even if the drain is back by now */
        return pdk_deliver_order(pd, event, PADDOCK_EVENT_UNDRAIN, PDK_ORDER_DRAIN);
    if (!pdk_copy_allocation(pd, slot, word, event))
        return 0;
    event->type = known ? PADDOCK_EVENT_RELEASED : PADDOCK_EVENT_ALLOCATED;
    pdk_store64(pdk_delivered(pd, slot), known ? word : allocated);
    return 1;
}

/* Stays on a slot until it has nothing more to say. */
static inline int pdk_next_slot_event(paddock_t *pd, uint32_t news, paddock_event_t *event)
{
    for (;;) {
        for (; pd->scan_slot < pdk_slot_count(pd); pd->scan_slot++)
            if (pdk_slot_event(pd, pd->scan_slot, event))
                return 1;
        if (pd->cursor == news)
            return 0;
        const uint32_t place = pd->cursor % pdk_count(&pd->cell, PDK_CELL_RING);
        const uint64_t entry = pdk_load64((const pdk_word_t *)pdk_record(&pd->cell, PDK_CELL_RING, place));
        const uint32_t slot = (uint32_t)entry & 0xffffff;
        if (entry >> 32 != (uint32_t)(pd->cursor + 1)) { /* lapped, or told to look at everything */
            pd->cursor = news;
            pd->scan_slot = 0;
            continue;
        }
        if (entry == pdk_ring_entry(pd->cursor, PDK_CELL_SLOTS, slot) && slot < pdk_slot_count(pd) &&
            pdk_slot_event(pd, slot, event))
            return 1;
        pd->cursor++;
    }
}

/* Orders are read first and delivered last, so that an allocation made before a drain or stop comes before it. */
static inline int pdk_next_event(paddock_t *pd, paddock_event_t *event)
{
    uint32_t orders;
    do {
        orders = pdk_load32(&pd->orders->orders);
        if (pdk_next_slot_event(pd, pdk_load32(&pd->orders->news), event) || pdk_order_event(pd, orders, event))
            return 1;
    } while (pdk_load32(&pd->orders->orders) != orders);
    return 0;
}

PDK_SLOW_PATH int pdk_poll_slowly(paddock_t *pd, paddock_event_t *event)
{
    const uint32_t fd_plus_one = pdk_load32(&pd->wake_fd_plus_one);
    int found = pdk_next_event(pd, event);
    if (!found && fd_plus_one) {
        pdk_empty_wake_socket((int)fd_plus_one - 1);
        pdk_exchange32(&pd->requests->armed, 1); /* the supervisor raises `news` and then reads this */
        found = pdk_next_event(pd, event);
    }
    pd->settled = !found;
    return found;
}

PADDOCK_API int paddock_poll(paddock_t *pd, paddock_event_t *event)
{
    pdk_pulse_t *pulse = pd->pulse;
    if (!pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    pdk_store64(&pulse->beat, pdk_load64(&pulse->beat) + 1);
    if (pd->settled && pdk_load32(&pd->orders->news) == pd->cursor && !pdk_load32(&pd->wake_fd_plus_one))
        return 0;
    return pdk_poll_slowly(pd, event);
}

PADDOCK_API int paddock_beat_interval_ms(const paddock_t *pd)
{
    const uint32_t interval_ms = pd->pulse ? pdk_load32(&pd->orders->beat_interval_ms) : 0;
    return interval_ms && interval_ms <= INT32_MAX ? (int)interval_ms : (int)PDK_DEFAULT_BEAT_MS;
}

PADDOCK_API int paddock_wait(paddock_t *pd, paddock_event_t *event, int timeout_ms)
{
    int64_t left_ms = timeout_ms < 0 ? INT64_MAX : timeout_ms;
    for (;;) {
        const int found = paddock_poll(pd, event);
        if (found || left_ms <= 0)
            return found;
        const int beat_ms = paddock_beat_interval_ms(pd);
        const int64_t slept_ms = pdk_sleep(pd, left_ms < beat_ms ? (int)left_ms : beat_ms);
        left_ms = slept_ms < 0 ? 0 : left_ms - slept_ms;
    }
}

PADDOCK_API int paddock_fd(paddock_t *pd)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    pdk_lock(pd);
    const uint32_t fd_plus_one = pdk_load32(&pd->wake_fd_plus_one);
    const int fd = fd_plus_one ? (int)fd_plus_one - 1 : pdk_open_wake_socket(pd);
    pdk_unlock(pd);
    return fd;
}

/* ---- Requests */

/* The supervisor clears `rung` and then reads the tables, so either it sees this change or we ring. */
static inline int pdk_request(paddock_t *pd)
{
    pdk_increment32(&pd->pulse->request_sequence);
    if (pd->hosted && !pdk_exchange32(&pd->requests->rung, 1))
        pdk_ring_doorbell(pd);
    return 0;
}

static inline int pdk_move_slot(paddock_t *pd, uint32_t slot, unsigned from, unsigned to)
{
    for (;;) {
        const uint64_t word = pdk_load64(pdk_slot(pd, slot));
        if (paddock_slot_state(word) != from)
            return 0;
        if (pdk_swap64(pdk_slot(pd, slot), word, paddock_slot_word(paddock_slot_generation(word), to)))
            return 1;
    }
}

static inline int pdk_take_slot(paddock_t *pd, unsigned from)
{
    for (uint32_t slot = 0; slot < pdk_slot_count(pd); slot++)
        if (pdk_move_slot(pd, slot, from, PADDOCK_SLOT_SELF))
            return (int)slot;
    return PADDOCK_ERROR_FULL;
}

static inline void pdk_end_reservation(paddock_t *pd)
{
    pdk_store64(&pd->requests->reserve_until_ms, 0);
    for (uint32_t slot = 0; slot < pdk_slot_count(pd); slot++)
        pdk_move_slot(pd, slot, PADDOCK_SLOT_RESERVED, PADDOCK_SLOT_FREE);
}

/* Does the supervisor's part for the one local slot, which the caller has taken. */
static inline void pdk_pretend_allocation(paddock_t *pd, const char *context)
{
    const size_t length = strlen(context) < PADDOCK_MAX_CONTEXT ? strlen(context) : (size_t)PADDOCK_MAX_CONTEXT;
    pdk_allocation_t allocation;
    memset(&allocation, 0, sizeof allocation);
    snprintf(allocation.id, sizeof allocation.id, "00000000-0000-4000-8000-0000%08x",
             (unsigned)paddock_slot_generation(pdk_load64(pdk_slot(pd, 0))) + 1);
    allocation.context_length = (uint32_t)length;
    pdk_copy_in(pdk_allocation(pd, 0), &allocation, sizeof allocation);
    pdk_copy_in(pdk_record(&pd->cell, PDK_CELL_CONTEXTS, 0), context, length);
    pdk_move_slot(pd, 0, PADDOCK_SLOT_SELF, PADDOCK_SLOT_ALLOCATED);
    pdk_increment32(&pd->orders->news);
    pdk_wake_self(pd);
}

PADDOCK_API int paddock_ready(paddock_t *pd)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    pdk_end_reservation(pd);
    pdk_store32(&pd->requests->ready, 1);
    const char *context = pd->hosted ? NULL : getenv("PADDOCK_LOCAL_ALLOCATION");
    if (context && !pdk_load32(&pd->requests->shutdown) && pdk_take_slot(pd, PADDOCK_SLOT_FREE) >= 0)
        pdk_pretend_allocation(pd, context);
    return pdk_request(pd);
}

PADDOCK_API int paddock_allocate(paddock_t *pd)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    int slot = pdk_take_slot(pd, PADDOCK_SLOT_RESERVED);
    if (slot < 0)
        slot = pdk_take_slot(pd, PADDOCK_SLOT_FREE);
    if (slot < 0)
        return slot;
    pdk_end_reservation(pd);
    if (!pd->hosted)
        pdk_pretend_allocation(pd, "");
    pdk_request(pd);
    return slot;
}

PADDOCK_API int paddock_reserve(paddock_t *pd, int seconds)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    if (seconds < 0)
        return PADDOCK_ERROR_ARGUMENT;
    pdk_store64(&pd->requests->reserve_until_ms, seconds ? pdk_now_ms() + (uint64_t)seconds * 1000 : 0);
    int reserved = 0;
    for (uint32_t slot = 0; slot < pdk_slot_count(pd); slot++)
        reserved += paddock_slot_state(pdk_load64(pdk_slot(pd, slot))) == PADDOCK_SLOT_RESERVED ||
                    pdk_move_slot(pd, slot, PADDOCK_SLOT_FREE, PADDOCK_SLOT_RESERVED);
    pdk_request(pd);
    return reserved;
}

/* The swap proves that the id was read within one generation. It is lost, and tried again, when a release comes
 * between. */
static inline int pdk_end_slot(paddock_t *pd, uint32_t slot, const char *allocation)
{
    for (;;) {
        const uint64_t word = pdk_load64(pdk_slot(pd, slot));
        if (!pdk_is_live(word))
            return 0;
        char id[PADDOCK_ALLOCATION_SIZE];
        pdk_copy_out(id, pdk_allocation(pd, slot)->id, sizeof id);
        if (strncmp(id, allocation, sizeof id) != 0)
            return 0;
        const uint64_t generation = paddock_slot_generation(word);
        if (pdk_swap64(pdk_slot(pd, slot), word,
                       pd->hosted ? paddock_slot_word(generation, PADDOCK_SLOT_ENDED)
                                  : paddock_slot_word(generation + 1, PADDOCK_SLOT_FREE)))
            return 1;
    }
}

PADDOCK_API int paddock_end(paddock_t *pd, const char *allocation)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    if (!allocation)
        return PADDOCK_ERROR_ARGUMENT;
    for (uint32_t slot = 0; slot < pdk_slot_count(pd); slot++)
        if (pdk_end_slot(pd, slot, allocation))
            return pdk_request(pd);
    return PADDOCK_ERROR_UNKNOWN;
}

PADDOCK_API int paddock_shutdown(paddock_t *pd)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    pdk_store32(&pd->requests->shutdown, 1);
    if (!pd->hosted) { /* a game that waits to be stopped ends here too */
        pdk_store32(&pd->orders->orders, PDK_ORDER_STOP);
        pdk_increment32(&pd->orders->news);
        pdk_wake_self(pd);
    }
    return pdk_request(pd);
}

PADDOCK_API int paddock_busy(paddock_t *pd, int seconds)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    if (seconds < 0)
        return PADDOCK_ERROR_ARGUMENT;
    pdk_store64(&pd->pulse->busy_until_ms, pdk_now_ms() + (uint64_t)seconds * 1000);
    return pdk_request(pd);
}

/* ---- Counters */

static inline int pdk_has_counter(const paddock_t *pd, int counter)
{
    return (uint32_t)counter < pdk_load32(&pd->counter_count);
}

static inline pdk_counter_t *pdk_counter(const paddock_t *pd, int counter)
{
    return (pdk_counter_t *)pdk_record(&pd->cell, PDK_CELL_COUNTERS, (uint32_t)counter);
}

PADDOCK_API const char *paddock_counter_name(const paddock_t *pd, int counter)
{
    if (!pdk_has_counter(pd, counter))
        return NULL;
    return (const char *)pdk_record(&pd->cell, PDK_CELL_COUNTER_NAMES, (uint32_t)counter);
}

static inline int pdk_find_counter(const paddock_t *pd, const char *name)
{
    for (int counter = 0; pdk_has_counter(pd, counter); counter++)
        if (strcmp((const char *)pdk_record(&pd->cell, PDK_CELL_COUNTER_NAMES, (uint32_t)counter), name) == 0)
            return counter;
    return PADDOCK_ERROR_UNKNOWN;
}

static inline int pdk_add_local_counter(paddock_t *pd, const char *name)
{
    const uint32_t counter = pdk_load32(&pd->counter_count);
    if (counter == PADDOCK_MAX_COUNTERS)
        return PADDOCK_ERROR_FULL;
    memcpy(pdk_record(&pd->cell, PDK_CELL_COUNTER_NAMES, counter), name, strlen(name) + 1);
    pdk_store32(&pd->counter_count, counter + 1);
    return (int)counter;
}

PADDOCK_API int paddock_counter(paddock_t *pd, const char *name)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    if (!name || !*name || strlen(name) >= PADDOCK_NAME_SIZE)
        return PADDOCK_ERROR_ARGUMENT;
    int counter = pdk_find_counter(pd, name);
    if (counter >= 0 || pd->hosted)
        return counter;
    pdk_lock(pd);
    counter = pdk_find_counter(pd, name);
    if (counter < 0)
        counter = pdk_add_local_counter(pd, name);
    pdk_unlock(pd);
    return counter;
}

PADDOCK_API int paddock_counter_set(paddock_t *pd, int counter, int64_t count)
{
    if (!pdk_has_counter(pd, counter))
        return PADDOCK_ERROR_UNKNOWN;
    if (count < 0)
        return PADDOCK_ERROR_ARGUMENT;
    pdk_store64(&pdk_counter(pd, counter)->count, (uint64_t)count);
    return 0;
}

PADDOCK_API int64_t paddock_counter_add(paddock_t *pd, int counter, int64_t amount)
{
    if (!pdk_has_counter(pd, counter))
        return PADDOCK_ERROR_UNKNOWN;
    for (;;) {
        const uint64_t count = pdk_load64(&pdk_counter(pd, counter)->count);
        uint64_t sum = count + (uint64_t)amount;
        if (sum > INT64_MAX)
            sum = amount < 0 ? 0 : INT64_MAX;
        if (pdk_swap64(&pdk_counter(pd, counter)->count, count, sum))
            return (int64_t)sum;
    }
}

PADDOCK_API int64_t paddock_counter_get(const paddock_t *pd, int counter)
{
    if (!pdk_has_counter(pd, counter))
        return PADDOCK_ERROR_UNKNOWN;
    return (int64_t)pdk_load64(&pdk_counter(pd, counter)->count);
}

PADDOCK_API int64_t paddock_counter_capacity(const paddock_t *pd, int counter)
{
    if (!pdk_has_counter(pd, counter))
        return PADDOCK_ERROR_UNKNOWN;
    return (int64_t)pdk_load64(&pdk_counter(pd, counter)->capacity);
}

PADDOCK_API int paddock_counter_set_capacity(paddock_t *pd, int counter, int64_t capacity)
{
    if (!pdk_has_counter(pd, counter))
        return PADDOCK_ERROR_UNKNOWN;
    if (capacity < 0)
        return PADDOCK_ERROR_ARGUMENT;
    pdk_store64(&pdk_counter(pd, counter)->capacity, (uint64_t)capacity);
    return 0;
}

/* ---- Who the server is */

static inline int pdk_local_port(const char *name)
{
    char variable[16 + PADDOCK_NAME_SIZE];
    snprintf(variable, sizeof variable, "PADDOCK_PORT%s%.47s", name ? "_" : "", name ? name : "");
    for (char *letter = variable; *letter; letter++) {
        if (*letter >= 'a' && *letter <= 'z')
            *letter = (char)(*letter - 'a' + 'A');
        else if (*letter == '-')
            *letter = '_';
    }
    const int port = pdk_parse_number(getenv(variable), 65535);
    return port < 0 ? (int)PADDOCK_ERROR_UNKNOWN : port;
}

PADDOCK_API int paddock_port(const paddock_t *pd, const char *name)
{
    if (!pd->pulse)
        return PADDOCK_ERROR_NOT_OPEN;
    if (!pd->hosted)
        return pdk_local_port(name);
    for (uint32_t number = 0; number < pdk_count(&pd->cell, PDK_CELL_PORTS); number++) {
        const pdk_port_t *port = (const pdk_port_t *)pdk_record(&pd->cell, PDK_CELL_PORTS, number);
        if (!name || strcmp(port->name, name) == 0)
            return (int)port->port;
    }
    return PADDOCK_ERROR_UNKNOWN;
}

PADDOCK_API const char *paddock_port_name(const paddock_t *pd, int number)
{
    if (!pd->pulse || (uint32_t)number >= pdk_count(&pd->cell, PDK_CELL_PORTS))
        return NULL;
    return ((const pdk_port_t *)pdk_record(&pd->cell, PDK_CELL_PORTS, (uint32_t)number))->name;
}

PADDOCK_API const char *paddock_id(const paddock_t *pd)
{
    return pd->pulse ? pd->identity->id : "";
}

PADDOCK_API const char *paddock_fleet(const paddock_t *pd)
{
    return pd->pulse ? pd->identity->fleet : "";
}

PADDOCK_API const char *paddock_version(const paddock_t *pd)
{
    return pd->pulse ? pd->identity->version : "";
}

PADDOCK_API const char *paddock_address(const paddock_t *pd)
{
    return pd->pulse ? pd->identity->address : "";
}

PADDOCK_API int paddock_index(const paddock_t *pd)
{
    return pd->pulse ? (int)pd->identity->index : (int)PADDOCK_ERROR_NOT_OPEN;
}

PADDOCK_API int paddock_slots(const paddock_t *pd)
{
    return pd->pulse ? (int)pdk_slot_count(pd) : (int)PADDOCK_ERROR_NOT_OPEN;
}

/* ---- Finding the board */

static inline pdk_board_state_t *pdk_board_state(const pdk_view_t *view)
{
    return (pdk_board_state_t *)pdk_record(view, PDK_BOARD_STATE, 0);
}

static inline int pdk_board_is_sound(const pdk_header_t *header)
{
    for (int section = PDK_BOARD_HOST; section < PDK_BOARD_SECTIONS; section++)
        if (!pdk_section_fits(header, section, sizeof(pdk_row_t), section == PDK_BOARD_EVENTS))
            return 0;
    return header->magic == PDK_BOARD_MAGIC && pdk_section_fits(header, PDK_BOARD_STATE, sizeof(pdk_board_state_t), 1);
}

#ifdef __linux__

PADDOCK_API int paddock_board_directory(char *directory, size_t size)
{
    const char *chosen = getenv("PADDOCK_DIR");
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    int length;
    if (chosen && *chosen)
        length = snprintf(directory, size, "%s", chosen);
    else if (access("/run/paddock/board", F_OK) == 0)
        length = snprintf(directory, size, "/run/paddock");
    else if (runtime && *runtime)
        length = snprintf(directory, size, "%s/paddock", runtime);
    else
        length = snprintf(directory, size, "/tmp/paddock-%lu", (unsigned long)geteuid());
    return length >= 0 && (size_t)length < size ? 0 : (int)PADDOCK_ERROR_ARGUMENT;
}

PADDOCK_API void paddock_board_close(paddock_board_t *board)
{
    if (!board || !board->view.memory)
        return;
    munmap(board->view.memory, board->view.header.size);
    close(board->fd);
    board->view.memory = NULL;
}

/* Moves to the board that the link names, or stays where it is. Returns 1 if it moved. */
static inline int pdk_follow_link(paddock_board_t *board)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | PDK_O_CLOEXEC;
    int fd = open(board->path, flags);
    if (fd < 0 && errno == ENOENT) /* the link may have been swapped, and its old target removed, under us */
        fd = open(board->path, flags);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? PADDOCK_ERROR_NO_BOARD : PADDOCK_ERROR_SYSTEM;
    struct stat status;
    if (board->view.memory && fstat(fd, &status) == 0 && pdk_is_file(&status, board->device, board->inode)) {
        close(fd);
        return 0;
    }
    pdk_view_t view;
    const int result = pdk_map(&view, fd, PROT_READ, &status, pdk_board_is_sound, PADDOCK_ERROR_BAD_BOARD);
    if (result < 0) {
        pdk_close_keeping_errno(fd);
        return result;
    }
    if (board->view.memory && pdk_board_state(&view)->history != pdk_board_state(&board->view)->history)
        board->next_sequence = 1;
    paddock_board_close(board);
    board->view = view;
    board->fd = fd;
    board->device = (uint64_t)status.st_dev;
    board->inode = (uint64_t)status.st_ino;
    return 1;
}

static inline int pdk_board_has_writer(const paddock_board_t *board)
{
    struct flock lock;
    memset(&lock, 0, sizeof lock);
    lock.l_type = F_RDLCK;
    return fcntl(board->fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

#else

PADDOCK_API int paddock_board_directory(char *directory, size_t size)
{
    if (size)
        directory[0] = '\0';
    return PADDOCK_ERROR_UNSUPPORTED;
}

PADDOCK_API void paddock_board_close(paddock_board_t *board)
{
    (void)board;
}

#define pdk_follow_link(board) ((int)PADDOCK_ERROR_UNSUPPORTED)
#define pdk_board_has_writer(board) 0

#endif

PADDOCK_API int paddock_board_open(paddock_board_t *board, const char *directory)
{
    char fallback[PADDOCK_PATH_SIZE];
    memset(board, 0, sizeof *board);
    int result = directory ? 0 : paddock_board_directory(fallback, sizeof fallback);
    if (result < 0)
        return result;
    const int length = snprintf(board->path, sizeof board->path, "%s/board", directory ? directory : fallback);
    if (length < 0 || (size_t)length >= sizeof board->path)
        return PADDOCK_ERROR_ARGUMENT;
    result = pdk_follow_link(board);
    return result < 0 ? result : 0;
}

/* A supervisor swaps the link before it lets go of the old board, so an unlocked board that is still linked has none.
 */
PADDOCK_API int paddock_board_running(paddock_board_t *board)
{
    if (!board->view.memory)
        return 0;
    do {
        if (!pdk_load32(&pdk_board_state(&board->view)->moved) && pdk_board_has_writer(board))
            return 1;
    } while (pdk_follow_link(board) > 0);
    return 0;
}

/* ---- Reading the board */

#define PDK_TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static inline uint32_t pdk_at_most(uint32_t value, uint32_t limit)
{
    return value < limit ? value : limit;
}

static inline uint32_t pdk_rows_in_use(const pdk_view_t *view, int section)
{
    return pdk_at_most(pdk_load32(&pdk_board_state(view)->high_water[section]), pdk_count(view, section));
}

/* One try. What the record is too short to hold reads as zeros. */
static inline int pdk_try_row(const pdk_view_t *view, int section, uint32_t number, void *copy, size_t size)
{
    const pdk_row_t *row = (const pdk_row_t *)pdk_record(view, section, number);
    const size_t stored = view->header.sections[section].record_size - sizeof *row;
    const uint32_t sequence = pdk_load32(&row->sequence);
    const uint32_t used = pdk_load32(&row->used);
    memset(copy, 0, size);
    if (used)
        pdk_copy_out(copy, row + 1, stored < size ? stored : size);
    if (sequence % 2 || pdk_load32(&row->sequence) != sequence)
        return PADDOCK_ERROR_TORN;
    return used != 0;
}

/* Spins briefly, then gives a writer that is alive about a second to finish. */
static inline int pdk_read_row(const paddock_board_t *board, int section, uint32_t number, void *copy, size_t size)
{
    const int spins = 64, pauses = 1000;
    int result = board->view.memory ? 0 : (int)PADDOCK_ERROR_NOT_OPEN;
    if (board->view.memory && number < pdk_rows_in_use(&board->view, section)) {
        for (int attempt = 0; attempt < spins + pauses; attempt++) {
            const int abandoned = attempt >= spins && !pdk_board_has_writer(board);
            result = pdk_try_row(&board->view, section, number, copy, size);
            if (result >= 0 || abandoned)
                break;
            if (attempt >= spins)
                pdk_pause_1_ms();
        }
    }
    if (result <= 0)
        memset(copy, 0, size);
    return result;
}

PADDOCK_API uint32_t paddock_board_rows(const paddock_board_t *board, paddock_board_table_t table)
{
    return board->view.memory && (unsigned)table < PDK_BOARD_SECTIONS ? pdk_rows_in_use(&board->view, (int)table) : 0;
}

PADDOCK_API int paddock_board_host(const paddock_board_t *board, paddock_board_host_t *host)
{
    const int result = pdk_read_row(board, PDK_BOARD_HOST, 0, host, sizeof *host);
    PDK_TERMINATE(host->name);
    PDK_TERMINATE(host->address);
    PDK_TERMINATE(host->region);
    PDK_TERMINATE(host->release);
    PDK_TERMINATE(host->start_id);
    PDK_TERMINATE(host->log_dir);
    PDK_TERMINATE(host->cgroup);
    PDK_TERMINATE(host->listen);
    PDK_TERMINATE(host->listen_problem);
    return result;
}

PADDOCK_API int paddock_board_fleet(const paddock_board_t *board, uint32_t row, paddock_board_fleet_t *fleet)
{
    const int result = pdk_read_row(board, PADDOCK_BOARD_FLEETS, row, fleet, sizeof *fleet);
    PDK_TERMINATE(fleet->name);
    PDK_TERMINATE(fleet->version);
    PDK_TERMINATE(fleet->problem);
    PDK_TERMINATE(fleet->failed_server);
    PDK_TERMINATE(fleet->last_output);
    return result;
}

PADDOCK_API int paddock_board_revision(const paddock_board_t *board, uint32_t row, paddock_board_revision_t *revision)
{
    const int result = pdk_read_row(board, PADDOCK_BOARD_REVISIONS, row, revision, sizeof *revision);
    PDK_TERMINATE(revision->fleet);
    PDK_TERMINATE(revision->version);
    revision->port_count = pdk_at_most(revision->port_count, PADDOCK_MAX_PORTS);
    revision->counter_count = pdk_at_most(revision->counter_count, PADDOCK_MAX_COUNTERS);
    for (int i = 0; i < PADDOCK_MAX_PORTS; i++)
        PDK_TERMINATE(revision->port_names[i]);
    for (int i = 0; i < PADDOCK_MAX_COUNTERS; i++)
        PDK_TERMINATE(revision->counter_names[i]);
    return result;
}

PADDOCK_API int paddock_board_server(const paddock_board_t *board, uint32_t row, paddock_board_server_t *server)
{
    const int result = pdk_read_row(board, PADDOCK_BOARD_SERVERS, row, server, sizeof *server);
    PDK_TERMINATE(server->id);
    PDK_TERMINATE(server->cause);
    server->port_count = pdk_at_most(server->port_count, PADDOCK_MAX_PORTS);
    server->counter_count = pdk_at_most(server->counter_count, PADDOCK_MAX_COUNTERS);
    return result;
}

PADDOCK_API int paddock_board_slot(const paddock_board_t *board, uint32_t row, paddock_board_slot_t *slot)
{
    const int result = pdk_read_row(board, PADDOCK_BOARD_SLOTS, row, slot, sizeof *slot);
    PDK_TERMINATE(slot->server);
    PDK_TERMINATE(slot->allocation);
    return result;
}

PADDOCK_API int paddock_board_upstream(const paddock_board_t *board, uint32_t row, paddock_board_upstream_t *upstream)
{
    const int result = pdk_read_row(board, PADDOCK_BOARD_UPSTREAMS, row, upstream, sizeof *upstream);
    PDK_TERMINATE(upstream->origin);
    PDK_TERMINATE(upstream->problem);
    return result;
}

PADDOCK_API uint64_t paddock_board_last_sequence(const paddock_board_t *board)
{
    return board->view.memory ? pdk_load64(&pdk_board_state(&board->view)->last_sequence) : 0;
}

PADDOCK_API void paddock_board_seek_after(paddock_board_t *board, uint64_t sequence)
{
    board->next_sequence = sequence + 1;
}

/* The oldest kept event that is newer than `after`. An event is whole before it is counted, so one that is torn, or has
 * another sequence, is being overwritten. */
static inline int pdk_event_after(const pdk_view_t *view, uint64_t after, paddock_board_event_t *event)
{
    const uint32_t kept = pdk_count(view, PDK_BOARD_EVENTS);
    const uint64_t last = pdk_load64(&pdk_board_state(view)->last_sequence);
    if (last > kept && after < last - kept)
        after = last - kept;
    for (; after < last; after++) {
        const uint32_t row = (uint32_t)(after % kept);
        if (pdk_try_row(view, PDK_BOARD_EVENTS, row, event, sizeof *event) <= 0 || event->sequence != after + 1)
            continue;
        PDK_TERMINATE(event->type);
        PDK_TERMINATE(event->fleet);
        PDK_TERMINATE(event->server);
        PDK_TERMINATE(event->allocation);
        PDK_TERMINATE(event->message);
        return 1;
    }
    return 0;
}

PADDOCK_API int paddock_board_next_event(paddock_board_t *board, paddock_board_event_t *event, uint64_t *lost)
{
    if (lost)
        *lost = 0;
    if (!board->view.memory)
        return PADDOCK_ERROR_NOT_OPEN;
    while (!pdk_event_after(&board->view, board->next_sequence ? board->next_sequence - 1 : 0, event)) {
        if (!board->next_sequence)
            board->next_sequence = 1;
        if (!pdk_load32(&pdk_board_state(&board->view)->moved) || pdk_follow_link(board) <= 0)
            return 0;
    }
    if (lost && board->next_sequence)
        *lost = event->sequence - board->next_sequence;
    board->next_sequence = event->sequence + 1;
    return 1;
}

PADDOCK_API const char *paddock_server_state_name(uint32_t state)
{
    static const char *const names[] = {"starting", "ready", "allocated", "reserved", "draining", "stopping", "exited"};
    return state < sizeof names / sizeof names[0] ? names[state] : "unknown";
}

#ifdef __cplusplus
}
#endif

#ifdef _MSC_VER
#pragma warning(pop)
#endif

#endif
