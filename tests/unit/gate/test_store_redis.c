#include "rig.h"

#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "gate/store_url.h"

#define DURABLE "appendonly yes\nappendfsync always\n"

static void log_in(const char *login, const char *database)
{
    char url[256];
    snprintf(url, sizeof url, "redis://%s%s:%s/%s", login, rig.host, rig.port, database);
    rig_close(&rig.store);
    rig.store = rig_open(url);
}

static void count_hint(void *context, json_t *message)
{
    *(int *)context += json_is_true(message);
}

/* Hints may be lost, so they are repeated. */
static void assert_hints_cross(void)
{
    int heard = 0;
    store_listen(rig.other, count_hint, &heard);
    rig_until((store_publish(rig.store, json_true()), heard));
    store_listen(rig.other, NULL, NULL);
}

static void two_gates_race_and_hear_each_other(void **state)
{
    (void)state;
    rig.other = rig_open(rig.url);
    rig_race(rig.store, rig.other);
    assert_hints_cross();
}

static void it_waits_for_redis_and_outlives_it(void **state)
{
    (void)state;
    rig_start_redis(DURABLE);
    rig_kill_redis();
    rig_reopen();
    rig.other = rig_open(rig.url);
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    rig_start_redis(DURABLE);
    rig_until(store_is_up(rig.store));
    uint64_t version = rig_put("a", "1", 0);
    rig_put("b", "2", RIG_HOUR_MS);
    rig_kill_redis();
    assert_int_equal(rig_write("c", 0, "3", 0)->result, STORE_DOWN);
    assert_false(store_is_up(rig.store));
    rig_start_redis(DURABLE);
    rig_until(store_is_up(rig.store));
    assert_string_equal(rig_list("s", NULL, 10)->text, "a=1 b=2");
    assert_int_equal(rig_get("a")->version, version);
    assert_hints_cross();
    assert_int_equal(rig_logged("can lose"), 0);
}

static void it_waits_while_redis_loads(void **state)
{
    (void)state;
    rig_fill(1000, 0);
    rig_tell_redis("SAVE");
    rig_kill_redis();
    rig_close(&rig.store);
    rig_start_redis("key-load-delay 5000\nloading-process-events-interval-bytes 1024");
    rig_reopen();
    assert_int_equal(rig_get("0999")->result, STORE_DOWN);
    assert_int_equal(rig_logged("LOADING"), 1);
    rig_tell_redis("CONFIG SET key-load-delay 0");
    rig_until(store_is_up(rig.store));
    assert_string_equal(rig_get("0999")->text, "0999=true");
}

static void a_stopped_redis_is_down_until_it_goes_on(void **state)
{
    (void)state;
    rig_put("a", "1", 0);
    kill(rig.redis, SIGSTOP);
    rig.other = rig_open(rig.url);
    rig_answer_t early = {0};
    store_list(rig.other, "s", NULL, 1, rig_on_read, &early);
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    assert_false(store_is_up(rig.store));
    rig_until(early.calls);
    assert_int_equal(early.result, STORE_DOWN);
    assert_true(rig_logged("it does not answer"));
    kill(rig.redis, SIGCONT);
    rig_until(store_is_up(rig.store));
    assert_string_equal(rig_get("b")->text, "b=-"); /* and not the late answer about "a" */
    assert_hints_cross();
}

static void flushed_scripts_and_data_disturb_nothing_new(void **state)
{
    (void)state;
    uint64_t version = rig_put("a", "1", 0);
    rig_tell_redis("SCRIPT FLUSH");
    rig_tell_redis("FLUSHALL");
    assert_true(rig_put("a", "2", 0) > version);
    assert_int_equal(rig_tell_redis("EXISTS paddock:schema"), 1);
}

static void a_full_redis_is_down_and_heals(void **state)
{
    (void)state;
    rig_put("a", "1", 0);
    rig_tell_redis("CONFIG SET maxmemory 1");
    assert_int_equal(rig_write("a", STORE_ANY_VERSION, "2", 0)->result, STORE_DOWN);
    assert_true(rig_logged("OOM"));
    rig_tell_redis("CONFIG SET maxmemory 0");
    rig_until(store_is_up(rig.store));
    assert_string_equal(rig_get("a")->text, "a=1");
}

static void risky_settings_get_one_warning(void **state)
{
    (void)state;
    rig_start_redis("maxmemory 1gb\nmaxmemory-policy allkeys-lru");
    rig_reopen();
    rig_put("a", "1", 0);
    rig_tell_redis("CLIENT KILL TYPE normal");
    rig_until(rig_logged("up again"));
    rig_put("a", "2", 0);
    assert_int_equal(rig_logged("set appendonly yes, appendfsync always, maxmemory-policy noeviction\n"), 1);
}

static void logins_work_and_are_never_logged(void **state)
{
    (void)state;
    /* The user's rules are those of docs/gate.md. */
    rig_start_redis("requirepass s3cret\nuser gate on >s3cret@/+: ~paddock:* &paddock:* +eval +get +set +del +time "
                    "+@sortedset +publish +subscribe +select +ping");
    log_in(":s3cret-not@", "");
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    assert_int_equal(rig_logged("refused the user or the password"), 1);
    log_in("", "");
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    assert_int_equal(rig_logged("NOAUTH"), 1);
    log_in("gate:s3cret%40%2F+:@", "3");
    rig_put("a", "1", RIG_HOUR_MS);
    rig_put("b", NULL, 0);
    assert_string_equal(rig_list("s", NULL, 10)->text, "a=1");
    assert_int_equal(rig_logged("does not show its settings"), 1);
    rig.other = rig.store;
    rig.store = NULL;
    log_in(":s3cret@", "3");
    assert_string_equal(rig_get("a")->text, "a=1");
    assert_hints_cross();
    log_in("s3cret@", "");
    assert_string_equal(rig_get("a")->text, "a=-");
    log_in("s3cret@", "99");
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    assert_int_equal(rig_logged("s3cret"), 0);
}

/* The keys of release 1.0. Never change these: every later release must read them. */
static void data_of_the_first_release_is_read(void **state)
{
    (void)state;
    rig_close(&rig.store);
    rig_tell_redis("MSET paddock:schema 1 paddock:version 9000000000000000");
    rig_tell_redis("EVAL redis.call('SET',KEYS[1],'8999999999999999\\32{\"n\":1}') 1 paddock:record:1:s:a");
    rig_tell_redis("ZADD paddock:names 0 1:s:a 0 1:s:gone");
    rig_tell_redis("ZADD paddock:expiry 1700000000000 1:s:gone");
    rig_reopen();
    assert_string_equal(rig_list("s", NULL, 10)->text, "a={\"n\":1}");
    assert_int_equal(rig_write("a", 8999999999999999, "2", 0)->version, 9000000000000001);
    assert_int_equal(rig_tell_redis("ZCARD paddock:names"), 1);
}

static void newer_data_is_left_alone(void **state)
{
    (void)state;
    rig_tell_redis("SET paddock:schema 99");
    assert_int_equal(rig_write("a", 0, "1", 0)->result, STORE_DOWN);
    rig_reopen();
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    assert_int_equal(rig_logged("newer release: version 99"), 2);
    assert_int_equal(rig_tell_redis("DBSIZE"), 1);
    assert_int_equal(rig_tell_redis("INCRBY paddock:schema 0"), 99);
}

static void expired_records_leave_nothing_behind(void **state)
{
    (void)state;
    rig_put("kept", "1", 50);
    rig_put("kept", "1", 0);
    rig_fill(3000, 50);
    rig_until(rig_tell_redis("ZCARD paddock:expiry") == 0);
    assert_int_equal(rig_tell_redis("ZCARD paddock:names"), 1);
    assert_int_equal(rig_tell_redis("DBSIZE"), 4);
}

static void urls_are_checked_and_never_quoted(void **state)
{
    (void)state;
    store_url_t url;
    problem_t problem;
    assert_int_equal(store_url_parse("redis://me:p%25w@[::1]/07", &url, &problem), 0);
    assert_string_equal(url.host, "::1");
    assert_string_equal(url.shown, "[::1]:6379");
    assert_string_equal(url.password, "p%w");
    assert_string_equal(url.database, "7");
    static const char *const bad[][2] = {
        {"rediss://:s3cret@a", "TLS"},
        {"http://:s3cret@a", "not a Redis URL"},
        {"redis://:s3cret@", "not a Redis URL"},
        {"redis://:s3cret@a:70000", "not a Redis URL"},
        {"redis://:s3cret#@a", "%XX"},
        {"redis://a?password=s3cret", "not a Redis URL"},
        {"redis://:s3cret@a/-1", "database"},
        {"redis://:s3cret%00@a", "%00"},
        {"", "not a Redis URL"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(store_url_parse(bad[i][0], &url, &problem), -1);
        rig_assert_contains(problem.text, bad[i][1]);
        assert_null(strstr(problem.text, "s3cret"));
    }
    assert_null(store_open(rig.base, rig.folder, "rediss://127.0.0.1", &problem));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(rig_redis, two_gates_race_and_hear_each_other),
        rig_test(rig_bare, it_waits_for_redis_and_outlives_it),
        rig_test(rig_redis, it_waits_while_redis_loads),
        rig_test(rig_redis, a_stopped_redis_is_down_until_it_goes_on),
        rig_test(rig_redis, flushed_scripts_and_data_disturb_nothing_new),
        rig_test(rig_redis, a_full_redis_is_down_and_heals),
        rig_test(rig_bare, risky_settings_get_one_warning),
        rig_test(rig_bare, logins_work_and_are_never_logged),
        rig_test(rig_redis, data_of_the_first_release_is_read),
        rig_test(rig_redis, newer_data_is_left_alone),
        rig_test(rig_redis, expired_records_leave_nothing_behind),
        rig_test(rig_bare, urls_are_checked_and_never_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
