/* Aligned columns of printable text. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum {
    TABLE_MAX_COLUMNS = 16,
    TABLE_CELL_BYTES = 4096, /* a longer cell is cut */
};

typedef struct {
    const char *title;
    bool right;    /* aligned to the right */
    bool optional; /* left out when all its cells are empty */
} table_column_t;

/* Its fields are private. */
typedef struct {
    const table_column_t *columns;
    size_t column_count, next_column, row_count;
    size_t widths[TABLE_MAX_COLUMNS];
    bool filled[TABLE_MAX_COLUMNS];
    bool is_broken; /* memory ran out */
    char *cells;    /* one terminated string after another */
    size_t size, used;
} table_t;

void table_open(table_t *table, const table_column_t *columns, size_t column_count);

/* Cells are added row by row. An empty one is shown as "-". */
void table_text(table_t *table, const char *text);
__attribute__((format(printf, 2, 3))) void table_format(table_t *table, const char *format, ...);

/* Prints the table and frees it. Returns an exit status. */
int table_print(table_t *table, FILE *stream);
