/* Damages the ledger of a busy host: its records, which are then committed properly so that they pass the checksum,
 * and the object's bytes. It must be refused, with nothing lost; or the supervisor must carry on from it. */
#include <unistd.h>

#include "shm/ledger_layout.h"
#include "support/host.h"
#include "support/machine.h"

enum {
    MAX_EDITS = 8,
    EDITED_BYTES = 64 * LEDGER_CHUNK_BYTES,
};

typedef enum {
    EDIT_WRITE,
    EDIT_RESIZE,
    EDIT_REKEY,
    EDIT_COPY,
    EDIT_DROP,
    EDIT_KINDS,
} edit_kind_t;

typedef struct {
    ledger_t *ledger;
    input_t *input;
    uint16_t kind;
    uint32_t to_skip;
} edit_t;

static int edit_record(void *context, const ledger_record_t *record)
{
    edit_t *edit = context;
    if (edit->to_skip--)
        return 0;
    unsigned char bytes[2048] = {0};
    struct iovec part = {bytes, record->size};
    REQUIRE(record->size <= sizeof bytes);
    memcpy(bytes, record->bytes, record->size);
    ledger_handle_t handle = record->handle;
    const bool is_live = ledger_live(edit->ledger, handle) != NULL;
    const edit_kind_t kind = take_choice(edit->input, EDIT_KINDS);
    const size_t number = take_number(edit->input, 2) % 1024;
    const input_t news = take_bytes(edit->input, take_choice(edit->input, 17));
    memcpy(bytes + number, news.next, news.left);
    if (kind == EDIT_RESIZE)
        part.iov_len = number;
    if (kind == EDIT_COPY)
        handle = 0;
    const uint64_t key = record->key + (kind == EDIT_REKEY ? number - 8 : 0);
    problem_t problem;
    if (kind == EDIT_DROP)
        ledger_drop(edit->ledger, &handle);
    else if (is_live)
        ledger_put_live(edit->ledger, &handle, edit->kind, key, bytes, part.iov_len, &problem);
    else
        REQUIRE(ledger_put(edit->ledger, &handle, edit->kind, key, &part, 1, &problem) == 0);
    return 1;
}

static void edit_records(input_t *input)
{
    edit_t edit = {.input = input};
    problem_t problem;
    REQUIRE(ledger_open(HOST_LEDGER, &edit.ledger, &problem) == 0);
    for (int count = 0; input->left && count < MAX_EDITS; count++) {
        edit.kind = (uint16_t)take_choice(input, STORED_PARTY + 1);
        if (!edit.kind)
            break;
        edit.to_skip = take_choice(input, 6);
        ledger_each(edit.ledger, edit.kind, edit_record, &edit);
    }
    ledger_close(edit.ledger);
}

/* Nothing to write cuts the object short. */
static void edit_object(int fd, input_t *input)
{
    for (int count = 0; input->left && count < MAX_EDITS; count++) {
        const off_t offset = (off_t)(take_number(input, 2) % EDITED_BYTES);
        const input_t news = take_bytes(input, take_choice(input, 17));
        REQUIRE(news.left ? pwrite(fd, news.next, news.left, offset) > 0 : ftruncate(fd, offset) == 0);
    }
}

static void check_refusal_writes_nothing(int fd)
{
    static char before[EDITED_BYTES], after[EDITED_BYTES];
    ledger_t *ledger = NULL;
    problem_t problem;
    const ssize_t size = pread(fd, before, sizeof before, 0);
    if (ledger_open(HOST_LEDGER, &ledger, &problem) < 0)
        REQUIRE(pread(fd, after, sizeof after, 0) == size && memcmp(before, after, (size_t)size) == 0);
    ledger_close(ledger);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    input_t input = {bytes, size};
    host_start();
    REQUIRE(host_ask("POST", "/v1/allocations", "{\"fleet\": \"duel\"}") == 201);
    REQUIRE(host_ask("POST", "/v1/stop", "{\"target\": \"valley/0\"}") < 300);
    host_leave();

    edit_records(&input);
    edit_object(machine_object(HOST_LEDGER), &input);
    check_refusal_writes_nothing(machine_object(HOST_LEDGER));
    if (!host_come_back()) {
        REQUIRE(size > 0);
        return 0;
    }
    host_read_everything();
    REQUIRE(host_ask("POST", "/v1/allocations", "{\"fleet\": \"arena\", \"players\": [\"cy\"], \"backfill\": true}") <
            500);
    host_turn(60 * 1000);
    host_turn(3600 * 1000);
    host_leave();
    return 0;
}
