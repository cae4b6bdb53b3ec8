#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "gate/placement.h"

#define OFFER(...)                                                                                                     \
    {                                                                                                                  \
        .version = "1", .slots = 1, .seats = 4, __VA_ARGS__                                                            \
    }
#define WISH(...) (&(wish_t){.number = 1, .version = "1", __VA_ARGS__})
#define CHOOSE(offers, wish) choose(offers, COUNT_OF(offers), wish)

static choice_t choose(offer_t *offers, size_t count, const wish_t *wish)
{
    static list_t list;
    list_init(&list);
    for (size_t i = 0; i < count; i++)
        list_append(&list, &offers[i].in_fleet);
    return placement_choose(&list, wish);
}

static void each_filter_has_its_verdict(void **state)
{
    (void)state;
    const struct {
        offer_t offer;
        const wish_t *wish;
        verdict_t verdict;
    } cases[] = {
        {{.version = "2", .free_slots = 1}, WISH(.party = 1), VERDICT_OTHER_VERSION},
        {OFFER(.free_slots = 1), WISH(.party = 1, .max_latency_ms = 50), VERDICT_TOO_FAR},
        {OFFER(.free_slots = 1, .region = "eu"),
         WISH(.party = 1, .max_latency_ms = 50, .region_count = 1, .worst = {{"eu", 51}}), VERDICT_TOO_FAR},
        {OFFER(.free_slots = 1, .region = "eu"),
         WISH(.party = 1, .max_latency_ms = 50, .region_count = 1, .worst = {{"eu", 50}}), VERDICT_ROOM},
        {OFFER(.free_slots = 1), WISH(.party = 5), VERDICT_PARTY_TOO_LARGE},
        {{.version = "1", .free_slots = 1}, WISH(.party = 5), VERDICT_ROOM},
        {OFFER(.open_seats = 4, .largest_opening = 2), WISH(.party = 3), VERDICT_FULL},
        {OFFER(.open_seats = 2, .largest_opening = 2), WISH(.party = 2, .mode = WISH_NEW), VERDICT_FULL},
        {OFFER(.free_slots = 1, .can_start = 1), WISH(.party = 1, .mode = WISH_OPEN), VERDICT_FULL},
        {OFFER(.free_slots = 1, .refused = 1), WISH(.party = 1), VERDICT_FULL},
        {OFFER(.free_slots = 1, .slots_taken = 1), WISH(.party = 1), VERDICT_ROOM},
        {OFFER(.can_start = 1), WISH(.party = 1), VERDICT_CAN_GROW},
        {OFFER(.starting = 1), WISH(.party = 1), VERDICT_CAN_GROW},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(placement_verdict_name(placement_judge(&cases[i].offer, cases[i].wish).verdict),
                            placement_verdict_name(cases[i].verdict));
    assert_int_equal(placement_choose(NULL, WISH(.party = 1)).judgement.verdict, VERDICT_NO_HOST);
}

static void latency_comes_first_and_then_the_fullest_match(void **state)
{
    (void)state;
    offer_t offers[] = {
        OFFER(.region = "us", .free_slots = 900),
        OFFER(.region = "us", .open_seats = 3, .largest_opening = 3, .fullest_percent = 25),
        OFFER(.region = "uk", .open_seats = 1, .largest_opening = 1, .fullest_percent = 75),
        OFFER(.region = "eu", .free_slots = 1),
    };
    assert_ptr_equal(CHOOSE(offers, WISH(.party = 1)).offer, &offers[2]);
    assert_ptr_equal(CHOOSE(offers, WISH(.party = 2)).offer, &offers[1]);
    assert_ptr_equal(CHOOSE(offers, WISH(.party = 4)).offer, &offers[0]);
    wish_t *wish = WISH(.party = 1, .has_latency = true, .region_count = 2, .worst = {{"eu", 20}, {"us", 25}});
    assert_ptr_equal(CHOOSE(offers, wish).offer, &offers[3]);
    wish->worst[1].ms = 24;
    assert_ptr_equal(CHOOSE(offers, wish).offer, &offers[1]);
}

static void a_burst_fills_one_match_at_a_time_on_hosts_in_turn(void **state)
{
    (void)state;
    offer_t offers[] = {OFFER(.free_slots = 2), OFFER(.free_slots = 2)};
    const wish_t *wish = WISH(.party = 2);
    for (int turn = 0; turn < 8; turn++) {
        const choice_t choice = CHOOSE(offers, wish);
        assert_ptr_equal(choice.offer, &offers[turn / 2 % 2]);
        assert_int_equal(choice.judgement.joins, turn % 2);
        placement_take(&choice, wish);
    }
    assert_true(CHOOSE(offers, wish).judgement.fill < 0);
}

static void parties_wait_together_until_a_host_can_grow_no_more(void **state)
{
    (void)state;
    offer_t offers[] = {OFFER(.can_start = 1), OFFER(.starting = 1)};
    const wish_t *wish = WISH(.party = 2);
    for (int turn = 0; turn < 4; turn++) {
        offer_t *chosen = CHOOSE(offers, wish).offer;
        assert_ptr_equal(chosen, &offers[turn < 2]);
        assert_int_equal(placement_await(chosen, wish), 1);
    }
    assert_int_equal(placement_await(&offers[0], WISH(.party = 1, .mode = WISH_NEW)), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_filter_has_its_verdict),
        cmocka_unit_test(latency_comes_first_and_then_the_fullest_match),
        cmocka_unit_test(a_burst_fills_one_match_at_a_time_on_hosts_in_turn),
        cmocka_unit_test(parties_wait_together_until_a_host_can_grow_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
