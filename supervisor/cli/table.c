#include "cli/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"

enum {
    GAP = 2,
    FIRST_BYTES = 32 * TABLE_CELL_BYTES,
};

static size_t characters_in(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += ((unsigned char)*text & 0xC0) != 0x80;
    return count;
}

void table_open(table_t *table, const table_column_t *columns, size_t column_count)
{
    *table = (table_t){.columns = columns, .column_count = column_count};
    for (size_t column = 0; column < column_count; column++) {
        table_text(table, columns[column].title);
        table->filled[column] = !columns[column].optional;
    }
}

/* Room for one more cell, however long. */
static bool make_room(table_t *table)
{
    if (table->size - table->used < TABLE_CELL_BYTES && !table->is_broken) {
        const size_t size = table->size ? 2 * table->size : FIRST_BYTES;
        char *cells = realloc(table->cells, size);
        table->is_broken = !cells;
        if (cells) {
            table->cells = cells;
            table->size = size;
        }
    }
    return !table->is_broken;
}

void table_text(table_t *table, const char *text)
{
    if (!make_room(table))
        return;
    const size_t column = table->next_column++;
    if (table->next_column == table->column_count) {
        table->next_column = 0;
        table->row_count++;
    }
    table->filled[column] |= text[0] != '\0';
    if (!text[0])
        text = "-";
    char *cell = table->cells + table->used;
    table->used += text_make_printable(cell, TABLE_CELL_BYTES, text, strlen(text), "") + 1;
    const size_t width = characters_in(cell);
    if (width > table->widths[column])
        table->widths[column] = width;
}

void table_format(table_t *table, const char *format, ...)
{
    char text[TABLE_CELL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    table_text(table, text);
}

/* Padding is written only when a cell follows it, so that no line ends in spaces. Returns the next row. */
static const char *print_row(const table_t *table, const char *cell, FILE *stream)
{
    char line[TABLE_MAX_COLUMNS * (2 * TABLE_CELL_BYTES + GAP)];
    char *end = line;
    size_t owed = 0;
    for (size_t column = 0; column < table->column_count; column++, cell += strlen(cell) + 1) {
        if (!table->filled[column])
            continue;
        const size_t padding = table->widths[column] - characters_in(cell);
        const bool right = table->columns[column].right;
        owed += right ? padding : 0;
        memset(end, ' ', owed);
        end = stpcpy(end + owed, cell);
        owed = GAP + (right ? 0 : padding);
    }
    *end++ = '\n';
    fwrite(line, 1, (size_t)(end - line), stream);
    return cell;
}

int table_print(table_t *table, FILE *stream)
{
    const char *row = table->cells;
    for (size_t left = table->is_broken ? 0 : table->row_count; left > 0; left--)
        row = print_row(table, row, stream);
    free(table->cells);
    return table->is_broken ? output_fail(EXIT_FAILED, "out of memory") : EXIT_DONE;
}
