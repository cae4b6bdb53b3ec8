#include "rig.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/table.h"
#include "gate/store_file.h"

/* A file of release 1.0. Never change this: every later release must open it. */
static const char schema_1[] =
    "PRAGMA journal_mode = WAL; PRAGMA application_id = 1348758343; PRAGMA user_version = 1;"
    "CREATE TABLE records (shelf TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL, expires_ms INTEGER,"
    " value TEXT NOT NULL, PRIMARY KEY (shelf, id)) WITHOUT ROWID;"
    "CREATE INDEX records_by_expiry ON records (expires_ms) WHERE expires_ms IS NOT NULL;"
    "CREATE TABLE versions (reserved INTEGER NOT NULL); INSERT INTO versions VALUES (16777216);"
    "INSERT INTO records VALUES ('s', 'a', 5, NULL, '{\"n\":1}'), ('s', 'b', 6, 9000000000000, '2'),"
    " ('s', 'c', 7, 1700000000000, '3');";

static int syncs, sync_error;

/* These take the place of libc's for SQLite. */
int fsync(int fd)
{
    syncs++;
    errno = sync_error;
    return sync_error ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

static const char *file_path(void)
{
    static char path[128];
    snprintf(path, sizeof path, "%s/" STORE_FILE_NAME, rig.folder);
    return path;
}

static int keep_number(void *context, int count, char **values, char **names)
{
    (void)count, (void)names;
    *(long *)context = strtol(values[0], NULL, 10);
    return 0;
}

static long run_sql(const char *sql)
{
    sqlite3 *database;
    long number = -1;
    assert_int_equal(sqlite3_open(file_path(), &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, keep_number, &number, NULL), SQLITE_OK);
    sqlite3_close(database);
    return number;
}

static uint64_t file_hash(void)
{
    static char bytes[1 << 20];
    int file = open(file_path(), O_RDONLY);
    ssize_t size = read(file, bytes, sizeof bytes);
    close(file);
    assert_in_range(size, 1, sizeof bytes - 1);
    return hash_bytes(0, bytes, (size_t)size);
}

static void assert_refused(const char *cause)
{
    uint64_t before = file_hash();
    problem_t problem;
    assert_null(store_open(rig.base, rig.folder, NULL, &problem));
    rig_assert_contains(problem.text, cause);
    rig_assert_contains(problem.text, file_path());
    assert_int_equal(file_hash(), before);
}

static void scribble(off_t offset)
{
    int file = open(file_path(), O_WRONLY);
    assert_int_equal(pwrite(file, "not what was here", 16, offset), 16);
    close(file);
}

static void the_file_is_private_and_for_one_gate(void **state)
{
    (void)state;
    rig_put("a", "1", 0);
    char log_path[140];
    snprintf(log_path, sizeof log_path, "%s-wal", file_path());
    struct stat file, log;
    assert_int_equal(stat(file_path(), &file) | stat(log_path, &log), 0);
    assert_int_equal((file.st_mode | log.st_mode) & 0777, 0600);
    assert_refused("another gate");
    rig_put("a", "2", 0);
}

static void a_backup_of_a_running_gate_can_be_restored(void **state)
{
    (void)state;
    rig_put("a", "1", 0);
    char backup[128], sql[160];
    snprintf(backup, sizeof backup, "%s/backup", rig.folder);
    snprintf(sql, sizeof sql, "VACUUM INTO '%s'", backup);
    run_sql(sql);
    rig_put("a", "2", 0);
    rig_close(&rig.store);
    assert_int_equal(rename(backup, file_path()), 0);
    rig_reopen();
    assert_string_equal(rig_get("a")->text, "a=1");
}

static void a_file_of_the_first_release_opens(void **state)
{
    (void)state;
    run_sql(schema_1);
    rig_reopen();
    assert_string_equal(rig_list("s", NULL, 10)->text, "a={\"n\":1} b=2");
    assert_true(rig_write("a", 5, "1", 0)->version > 16777216);
}

static void newer_and_foreign_files_are_left_alone(void **state)
{
    (void)state;
    run_sql(schema_1);
    run_sql("PRAGMA user_version = 99");
    assert_refused("newer release: its schema version is 99");
    run_sql("PRAGMA user_version = 0; PRAGMA application_id = 0");
    assert_refused("another program's");
}

static void damaged_files_are_left_alone(void **state)
{
    (void)state;
    rig_fill(2000, 0);
    rig_close(&rig.store);
    scribble(6 * 4096);
    assert_refused("is damaged");
    assert_int_equal(truncate(file_path(), 3 * 4096), 0);
    assert_refused("is damaged");
    scribble(0);
    assert_refused("is damaged (file is not a database)");
}

static void an_unreadable_record_is_not_taken_for_absent(void **state)
{
    (void)state;
    run_sql(schema_1);
    run_sql("UPDATE records SET value = '{' WHERE id = 'a'");
    rig_reopen();
    assert_int_equal(rig_get("a")->result, STORE_DOWN);
    assert_int_equal(rig_logged("s/a cannot be read"), 1);
    assert_string_equal(rig_get("b")->text, "b=2");
}

static void migrations_run_once_and_all_or_nothing(void **state)
{
    (void)state;
    run_sql(schema_1);
    const char *steps[] = {"never run", "UPDATE records SET version = version + 100", "DROP TABLE absent"};
    store_schema_t schema = {steps, 3};
    store_file_t file;
    problem_t problem;
    assert_int_equal(store_file_open(&file, rig.folder, &schema, &problem), -1);
    rig_assert_contains(problem.text, "no such table");
    assert_int_equal(run_sql("PRAGMA user_version"), 1);
    steps[2] = "UPDATE records SET version = version * 2";
    for (int i = 0; i < 2; i++) {
        assert_int_equal(store_file_open(&file, rig.folder, &schema, &problem), 0);
        store_file_close(&file);
    }
    assert_int_equal(run_sql("PRAGMA user_version"), 3);
    assert_int_equal(run_sql("SELECT version FROM records WHERE id = 'a'"), 210);
}

static void only_lasting_records_wait_for_the_disk_and_a_turn_shares_the_wait(void **state)
{
    (void)state;
    rig_put("first", "1", 0);
    syncs = 0;
    rig_put("brief", "1", RIG_HOUR_MS);
    rig_put("brief", NULL, 0);
    assert_int_equal(syncs, 0);
    store_write_t write = {.key = {"s", "a"}, .expected = STORE_ANY_VERSION, .value = json_true()};
    for (int i = 0; i < 50; i++)
        store_commit(rig.store, &write, 1, NULL, NULL);
    rig_put("b", "1", 0);
    assert_int_equal(syncs, 1);
    rig_put("b", NULL, 0);
    assert_int_equal(syncs, 2);
    sync_error = EIO;
    store_result_t result = rig_write("c", 0, "1", 0)->result;
    sync_error = 0;
    assert_int_equal(result, STORE_DOWN);
}

static void what_was_answered_survives_a_kill(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        rig.base = event_base_new();
        rig_reopen();
        rig_put("a", "1", 0);
        rig_put("b", "2", RIG_HOUR_MS);
        raise(SIGKILL);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    rig_reopen();
    assert_string_equal(rig_list("s", NULL, 10)->text, "a=1 b=2");
    uint64_t old = rig_get("b")->version;
    assert_true(rig_put("b", "3", 0) > old);
}

/* With no file allowed to grow, writes fail as they do on a full disk. */
static void a_full_disk_is_down_and_heals(void **state)
{
    (void)state;
    rig_put("a", "1", 0);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024, usual.rlim_max});
    store_result_t first = rig_write("b", 0, "2", 0)->result;
    store_result_t second = rig_write("a", STORE_ANY_VERSION, "3", RIG_HOUR_MS)->result;
    store_result_t reading = rig_get("a")->result;
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(first == STORE_DOWN && second == STORE_DOWN && reading == STORE_DONE);
    assert_false(store_is_up(rig.store));
    rig_until(store_is_up(rig.store));
    assert_int_equal(rig_logged("the store is down"), 1);
    rig_put("c", "4", 0);
    rig_reopen();
    assert_string_equal(rig_list("s", NULL, 10)->text, "a=1 c=4");
}

static void expired_records_are_removed_in_steps(void **state)
{
    (void)state;
    rig_put("kept", "1", RIG_HOUR_MS);
    rig_fill(3000, 300);
    static const char count[] = "SELECT count(*) FROM records";
    rig_until(run_sql(count) < 3001);
    assert_true(run_sql(count) > 1);
    rig_until(run_sql(count) == 1);
    assert_string_equal(rig_get("kept")->text, "kept=1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(rig_sqlite, the_file_is_private_and_for_one_gate),
        rig_test(rig_sqlite, a_backup_of_a_running_gate_can_be_restored),
        rig_test(rig_bare, a_file_of_the_first_release_opens),
        rig_test(rig_bare, newer_and_foreign_files_are_left_alone),
        rig_test(rig_sqlite, damaged_files_are_left_alone),
        rig_test(rig_bare, an_unreadable_record_is_not_taken_for_absent),
        rig_test(rig_bare, migrations_run_once_and_all_or_nothing),
        rig_test(rig_sqlite, only_lasting_records_wait_for_the_disk_and_a_turn_shares_the_wait),
        rig_test(rig_bare, what_was_answered_survives_a_kill),
        rig_test(rig_sqlite, a_full_disk_is_down_and_heals),
        rig_test(rig_sqlite, expired_records_are_removed_in_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
