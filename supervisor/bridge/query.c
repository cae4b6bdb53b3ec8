#include "bridge/query.h"

#include <stdbool.h>
#include <string.h>

#define A2S_WHOLE "\xff\xff\xff\xff"
#define A2S_SPLIT "\xfe\xff\xff\xff"

enum {
    TOKEN_BYTES = 4,
    A2S_CHALLENGE = 'A',
    A2S_INFO = 'I',
    A2S_GOLDSRC_INFO = 'm',
    SQP_CHALLENGE = 0,
    SQP_QUERY = 1,
    SQP_VERSION = 1,
    SQP_INFO_CHUNK = 1,
};

/* Reading past the end gives zeros and is remembered. */
typedef struct {
    const uint8_t *next;
    size_t left;
    bool overran;
} cursor_t;

static uint32_t take_big_endian(cursor_t *cursor, size_t size)
{
    uint32_t number = 0;
    cursor->overran |= size > cursor->left;
    for (; !cursor->overran && size > 0; size--, cursor->left--)
        number = number << 8 | *cursor->next++;
    return number;
}

static int take_byte(cursor_t *cursor)
{
    return (int)take_big_endian(cursor, 1);
}

static void skip(cursor_t *cursor, size_t size)
{
    while (size--)
        take_byte(cursor);
}

static void skip_strings(cursor_t *cursor, int count)
{
    while (count > 0)
        count -= take_byte(cursor) == 0;
}

static bool take_mark(cursor_t *cursor, const char *mark)
{
    const size_t size = strlen(mark);
    const bool is_there = cursor->left >= size && memcmp(cursor->next, mark, size) == 0;
    skip(cursor, is_there ? size : 0);
    return is_there;
}

static void append(query_step_t *step, uint32_t number, size_t size)
{
    while (size--)
        step->request[step->request_size++] = (uint8_t)(number >> (8 * size));
}

static query_step_t conclude(const cursor_t *cursor, query_step_t step)
{
    return cursor->overran ? (query_step_t){.verdict = QUERY_MALFORMED} : step;
}

query_step_t a2s_begin(void)
{
    static const char request[] = A2S_WHOLE "TSource Engine Query";
    query_step_t step = {.verdict = QUERY_SEND, .request_size = sizeof request};
    memcpy(step.request, request, sizeof request);
    return step;
}

query_step_t a2s_read(const uint8_t *bytes, size_t size)
{
    cursor_t cursor = {bytes, size, false};
    query_step_t step = {.verdict = QUERY_MALFORMED};
    if (take_mark(&cursor, A2S_SPLIT)) /* the counts are in the first part, which starts as a whole answer does */
        skip(&cursor, 8);
    const int type = take_mark(&cursor, A2S_WHOLE) ? take_byte(&cursor) : 0;
    if (type == A2S_CHALLENGE) {
        step = a2s_begin();
        append(&step, take_big_endian(&cursor, TOKEN_BYTES), TOKEN_BYTES);
    } else if (type == A2S_INFO || type == A2S_GOLDSRC_INFO) {
        const bool is_source = type == A2S_INFO;
        skip(&cursor, is_source ? 1 : 0);         /* the protocol's version */
        skip_strings(&cursor, is_source ? 4 : 5); /* GoldSrc's address; name, map, folder and game */
        skip(&cursor, is_source ? 2 : 0);         /* the app id */
        step.verdict = QUERY_ANSWERED;
        step.players = take_byte(&cursor);
        step.max_players = take_byte(&cursor);
        step.bots = is_source ? take_byte(&cursor) : 0;
    }
    return conclude(&cursor, step);
}

query_step_t sqp_begin(void)
{
    return (query_step_t){.verdict = QUERY_SEND, .request_size = 1 + TOKEN_BYTES};
}

query_step_t sqp_read(const uint8_t *bytes, size_t size)
{
    cursor_t cursor = {bytes, size, false};
    query_step_t step = {.verdict = QUERY_MALFORMED};
    const int type = take_byte(&cursor);
    const uint32_t token = take_big_endian(&cursor, TOKEN_BYTES);
    if (type == SQP_CHALLENGE) {
        step.verdict = QUERY_SEND;
        append(&step, SQP_QUERY, 1);
        append(&step, token, TOKEN_BYTES);
        append(&step, SQP_VERSION, 2);
        append(&step, SQP_INFO_CHUNK, 1);
    } else if (type == SQP_QUERY) {
        skip(&cursor, 2); /* the version */
        const bool is_first_packet = take_byte(&cursor) == 0;
        skip(&cursor, 3); /* the last packet's number, and this one's length */
        const bool has_counts = take_big_endian(&cursor, 4) >= 4;
        step.verdict = is_first_packet && has_counts ? QUERY_ANSWERED : QUERY_MALFORMED;
        step.players = (int)take_big_endian(&cursor, 2);
        step.max_players = (int)take_big_endian(&cursor, 2);
    }
    return conclude(&cursor, step);
}
