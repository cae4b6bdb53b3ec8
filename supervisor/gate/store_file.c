#include "gate/store_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum {
    APPLICATION_ID = 0x50646b47, /* "PdkG" */
};

/* Released steps never change: add one. */
static const char *const steps[] = {
    "CREATE TABLE records (shelf TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL, expires_ms INTEGER,"
    "  value TEXT NOT NULL, PRIMARY KEY (shelf, id)) WITHOUT ROWID;"
    "CREATE INDEX records_by_expiry ON records (expires_ms) WHERE expires_ms IS NOT NULL;"
    "CREATE TABLE versions (reserved INTEGER NOT NULL);"
    "INSERT INTO versions VALUES (0);",
};

const store_schema_t store_schema = {steps, COUNT_OF(steps)};

static int explain(sqlite3 *database, const char *path, problem_t *problem)
{
    int code = sqlite3_errcode(database);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return problem_set(problem, "%s is damaged (%s): restore it from a backup", path, sqlite3_errmsg(database));
    return problem_set(problem, "cannot use %s: %s", path, sqlite3_errmsg(database));
}

static int judge(sqlite3_stmt *facts, const char *path, const store_schema_t *schema, problem_t *problem)
{
    int application = sqlite3_column_int(facts, 0), version = sqlite3_column_int(facts, 1);
    const char *verdict = (const char *)sqlite3_column_text(facts, 3);
    bool blank = application == 0 && version == 0 && sqlite3_column_int(facts, 2) == 0;
    if (!blank && (application != APPLICATION_ID || version < 1))
        return problem_set(problem, "%s is another program's database", path);
    if ((size_t)version > schema->count)
        return problem_set(problem, "%s is from a newer release: its schema version is %d, and this gate knows %zu",
                           path, version, schema->count);
    if (!text_equal(verdict, "ok")) {
        char cause[200];
        text_make_printable(cause, sizeof cause, verdict ? verdict : "", verdict ? strlen(verdict) : 0, "");
        return problem_set(problem, "%s is damaged (%s): restore it from a backup", path, cause);
    }
    return version;
}

/* Only reads. Returns the schema version, or -1. */
static int inspect(sqlite3 *database, const char *path, const store_schema_t *schema, problem_t *problem)
{
    static const char query[] = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master), quick_check"
                                " FROM pragma_application_id, pragma_user_version, pragma_quick_check(1)";
    sqlite3_stmt *facts = NULL;
    bool read = sqlite3_prepare_v2(database, query, -1, &facts, NULL) == SQLITE_OK && sqlite3_step(facts) == SQLITE_ROW;
    int version = read ? judge(facts, path, schema, problem) : explain(database, path, problem);
    sqlite3_finalize(facts);
    return version;
}

static bool execute(sqlite3 *database, const char *sql)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

/* After a failure, closing the file rolls it back. */
static bool migrate(sqlite3 *database, const store_schema_t *schema, size_t version)
{
    if (version == schema->count)
        return true;
    bool good = execute(database, "BEGIN IMMEDIATE");
    for (; good && version < schema->count; version++)
        good = execute(database, schema->steps[version]);
    char stamp[128];
    (void)snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT", APPLICATION_ID,
                   version);
    return good && execute(database, stamp);
}

static int open_locked(store_file_t *file, const char *path, const store_schema_t *schema, problem_t *problem)
{
    if (sqlite3_open_v2(path, &file->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return explain(file->database, path, problem);
    sqlite3_db_config(file->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    int version = inspect(file->database, path, schema, problem);
    if (version < 0)
        return -1;
    if (fchmod(file->lock, 0600) < 0)
        return problem_from_errno(problem, "cannot make %s private", path);
    /* NORMAL syncs only at checkpoints. That survives a kill; store_file_sync is for what must survive a power cut. */
    if (!execute(file->database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16384;"
                                 "PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 33554432") ||
        !migrate(file->database, schema, (size_t)version))
        return explain(file->database, path, problem);
    sqlite3_db_config(file->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return 0;
}

int store_file_open(store_file_t *file, const char *state_dir, const store_schema_t *schema, problem_t *problem)
{
    *file = (store_file_t){.lock = -1};
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/" STORE_FILE_NAME, state_dir) >= (int)sizeof path)
        return problem_set(problem, "state_dir is too long");
    file->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file->lock < 0)
        return problem_from_errno(problem, "cannot open %s", path);
    /* flock is apart from SQLite's own locks, so a backup can still read the file. */
    int result;
    if (flock(file->lock, LOCK_EX | LOCK_NB) == 0)
        result = open_locked(file, path, schema, problem);
    else if (errno == EWOULDBLOCK)
        result = problem_set(problem, "another gate is using %s: gates can share state only through Redis", path);
    else
        result = problem_from_errno(problem, "cannot lock %s", path);
    if (result < 0)
        store_file_close(file);
    return result;
}

void store_file_close(store_file_t *file)
{
    sqlite3_close(file->database);
    if (file->lock >= 0)
        close(file->lock);
    *file = (store_file_t){.lock = -1};
}

/* PRAGMA synchronous would have to be chosen before the transaction, when it is not yet known what that removes. */
int store_file_sync(store_file_t *file)
{
    sqlite3_file *log = NULL;
    int code = sqlite3_file_control(file->database, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&log);
    if (code != SQLITE_OK)
        return code;
    return log && log->pMethods ? log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) : SQLITE_IOERR;
}
