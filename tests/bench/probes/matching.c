/* matching ROUNDS SEARCHES...: the processor time of one pass of the gate's matchmaker core, sorting included. */
#include <stdlib.h>
#include <time.h>

#include "base/table.h"
#include "gate/matching.h"
#include "support/probe.h"

enum {
    NOW_MS = 60000
};

static const queue_t queue = {.size = 8,
                              .min_size = 4,
                              .relax_after_ms = 20000,
                              .rule = {"skill", .within = 50, .widen_per_second = 10, .at_most = 400}};

static uint32_t draw(uint32_t below)
{
    static uint64_t seed;
    return (uint32_t)(hash_number(++seed) % below);
}

/* Two versions, one or two of four regions, a bell of skills, and one in four a party. */
static seeker_t draw_seeker(void)
{
    seeker_t seeker = {.since_ms = NOW_MS - draw(30000)};
    for (int i = 0; i < 3; i++)
        seeker.value += draw(1000);
    for (int i = 0; i < 2; i++)
        seeker.regions |= UINT64_C(1) << draw(4);
    seeker.version = draw(10) == 0;
    seeker.players = draw(4) ? 1 : 2 + draw(3);
    return seeker;
}

static bool count_matched(void *matched, const seeker_t *const *match, size_t count)
{
    (void)match;
    *(size_t *)matched += count;
    return true;
}

/* By the wall clock, only the longer pass would outlast its time slice on a busy machine. */
static int64_t processor_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void measure(const char *size)
{
    size_t count = (size_t)probe_number(size), matched = 0;
    seeker_t *seekers = calloc(count, sizeof *seekers);
    probe_require(seekers, "allocate the searches");
    for (size_t i = 0; i < count; i++)
        seekers[i] = draw_seeker();
    int64_t began_ns = processor_ns();
    matching_sort(seekers, count);
    probe_require(matching_pass(&queue, seekers, count, NOW_MS, count_matched, &matched) == 0, "make a pass");
    probe_sample(size, (double)(processor_ns() - began_ns));
    if (matched < count / 2)
        probe_fail("only %zu of %zu searches were matched", matched, count);
    free(seekers);
}

int main(int count, char **arguments)
{
    if (count < 3)
        probe_fail("usage: matching ROUNDS SEARCHES...");
    for (long round = probe_number(arguments[1]); round > 0; round--)
        for (int i = 2; i < count; i++)
            measure(arguments[i]);
    return 0;
}
