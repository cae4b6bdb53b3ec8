#include "bridge/query.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1
#define A2S_ASK "\xff\xff\xff\xffTSource Engine Query\0"
#define A2S_INFO "\xff\xff\xff\xffI\x11name\0map\0\0game\0\0\x01\xc8\xff\x03"
#define A2S_GOLDSRC "\xff\xff\xff\xffm127.0.0.1:27015\0name\0map\0mod\0game\0\x07\x10"
#define SQP_INFO "\x01wxyz\0\x01\0\0\0\x12\0\0\0\x0e\x01\x04\x03\xe8"

typedef query_step_t parser_t(const uint8_t *bytes, size_t size);

static void assert_sends(query_step_t step, const uint8_t *bytes, size_t size)
{
    assert_int_equal(step.verdict, QUERY_SEND);
    assert_int_equal(step.request_size, size);
    assert_memory_equal(step.request, bytes, size);
}

static void assert_counts(query_step_t step, int players, int max_players, int bots)
{
    assert_int_equal(step.verdict, QUERY_ANSWERED);
    assert_int_equal(step.players, players);
    assert_int_equal(step.max_players, max_players);
    assert_int_equal(step.bots, bots);
}

/* Each on the heap at its exact size, so that a sanitizer sees a read past the end. */
static void assert_every_start_is_malformed(parser_t *parse, const uint8_t *bytes, size_t size)
{
    assert_int_equal(parse(bytes, 0).verdict, QUERY_MALFORMED);
    for (size_t length = 1; length < size; length++) {
        uint8_t *copy = malloc(length);
        assert_non_null(copy);
        const query_verdict_t verdict = parse(memcpy(copy, bytes, length), length).verdict;
        free(copy);
        assert_int_equal(verdict, QUERY_MALFORMED);
    }
}

static void a2s_repeats_the_challenge(void **state)
{
    (void)state;
    assert_sends(a2s_begin(), BYTES(A2S_ASK));
    assert_sends(a2s_read(BYTES("\xff\xff\xff\xff\x41\xf9\0\xd5\x3c")), BYTES(A2S_ASK "\xf9\0\xd5\x3c"));
}

static void a2s_gives_the_counts_whatever_follows(void **state)
{
    (void)state;
    assert_counts(a2s_read(BYTES(A2S_INFO)), 200, 255, 3);
    assert_counts(a2s_read(BYTES(A2S_INFO "dl\0\1unterminated")), 200, 255, 3);
    assert_counts(a2s_read(BYTES(A2S_GOLDSRC)), 7, 16, 0);
    assert_counts(a2s_read(BYTES("\xfe\xff\xff\xff\1\0\0\0\2\0\xe0\4" A2S_INFO)), 200, 255, 3);
}

static void sqp_repeats_the_token_and_gives_the_counts(void **state)
{
    (void)state;
    assert_sends(sqp_begin(), BYTES("\0\0\0\0\0"));
    assert_sends(sqp_read(BYTES("\0wxyz")), BYTES("\x01wxyz\0\x01\x01"));
    assert_counts(sqp_read(BYTES(SQP_INFO)), 260, 1000, 0);
}

static void what_is_cut_short_or_foreign_is_malformed(void **state)
{
    (void)state;
    assert_every_start_is_malformed(a2s_read, BYTES(A2S_INFO));
    assert_every_start_is_malformed(a2s_read, BYTES(A2S_GOLDSRC));
    assert_every_start_is_malformed(a2s_read, BYTES("\xff\xff\xff\xff\x41wxyz"));
    assert_every_start_is_malformed(sqp_read, BYTES(SQP_INFO));
    assert_every_start_is_malformed(sqp_read, BYTES("\0wxyz"));
    assert_int_equal(a2s_read(BYTES(A2S_ASK)).verdict, QUERY_MALFORMED);
    assert_int_equal(a2s_read(BYTES(SQP_INFO)).verdict, QUERY_MALFORMED);
    assert_int_equal(sqp_read(BYTES(A2S_INFO)).verdict, QUERY_MALFORMED);
    assert_int_equal(sqp_read(BYTES("\x01wxyz\0\x01\x01\x01\0\x12\0\0\0\x0e\0\1\0\2")).verdict, QUERY_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a2s_repeats_the_challenge),
        cmocka_unit_test(a2s_gives_the_counts_whatever_follows),
        cmocka_unit_test(sqp_repeats_the_token_and_gives_the_counts),
        cmocka_unit_test(what_is_cut_short_or_foreign_is_malformed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
