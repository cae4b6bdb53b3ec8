/* The SQLite file: who may open it, and its schema. */
#pragma once

#include <sqlite3.h>
#include <stddef.h>

#include "base/problem.h"

#define STORE_FILE_NAME "gate.sqlite"

/* Step N takes a file from schema version N to N + 1. */
typedef struct {
    const char *const *steps;
    size_t count;
} store_schema_t;

extern const store_schema_t store_schema;

typedef struct {
    sqlite3 *database;
    int lock;
} store_file_t;

/* Creates or migrates the file, all or nothing. One that is in use, foreign, newer or damaged is left as it is. */
int store_file_open(store_file_t *file, const char *state_dir, const store_schema_t *schema, problem_t *problem);
void store_file_close(store_file_t *file);

/* Puts what has been committed on the disk. Returns a code of SQLite's. */
int store_file_sync(store_file_t *file);
