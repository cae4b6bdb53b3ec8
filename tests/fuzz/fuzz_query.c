/* Answers to A2S and SQP. A datagram that is cut short must be refused or read the same, never read differently. */
#include "bridge/query.h"
#include "support/fuzz.h"

static void check(query_step_t (*read)(const uint8_t *, size_t), const uint8_t *bytes, size_t size)
{
    const query_step_t whole = read(bytes, size);
    REQUIRE(whole.request_size <= sizeof whole.request && (whole.verdict == QUERY_SEND) == (whole.request_size > 0));
    REQUIRE(whole.players >= 0 && whole.players <= UINT16_MAX && whole.max_players >= 0 && whole.bots >= 0);
    const size_t cuts[] = {size / 2, size - (size > 0)};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        const query_step_t cut = read(bytes, cuts[i]);
        if (cut.verdict == QUERY_MALFORMED)
            continue;
        REQUIRE(cut.verdict == whole.verdict && memcmp(cut.request, whole.request, sizeof cut.request) == 0);
        REQUIRE(cut.players == whole.players && cut.max_players == whole.max_players && cut.bots == whole.bots);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    check(a2s_read, bytes, size);
    check(sqp_read, bytes, size);
    return 0;
}
