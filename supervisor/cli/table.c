#include "cli/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"

enum {
    GAP = 2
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
    table->store = open_memstream(&table->cells, &table->size);
    for (size_t column = 0; column < column_count; column++) {
        table_text(table, columns[column].title);
        table->filled[column] = !columns[column].optional;
    }
}

void table_text(table_t *table, const char *text)
{
    char cell[TABLE_CELL_BYTES];
    size_t column = table->cell_count++ % table->column_count;
    table->filled[column] |= text[0] != '\0';
    if (!text[0])
        text = "-";
    size_t length = text_make_printable(cell, sizeof(cell), text, strlen(text), "");
    size_t width = characters_in(cell);
    if (width > table->widths[column])
        table->widths[column] = width;
    if (table->store)
        fwrite(cell, 1, length + 1, table->store);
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
    size_t owed = 0;
    for (size_t column = 0; column < table->column_count; column++, cell += strlen(cell) + 1) {
        if (!table->filled[column])
            continue;
        size_t padding = table->widths[column] - characters_in(cell);
        bool right = table->columns[column].right;
        fprintf(stream, "%*s%s", (int)(owed + (right ? padding : 0)), "", cell);
        owed = GAP + (right ? 0 : padding);
    }
    fputc('\n', stream);
    return cell;
}

int table_print(table_t *table, FILE *stream)
{
    bool whole = table->store && !ferror(table->store);
    if (table->store && fclose(table->store) != 0)
        whole = false;
    const char *row = table->cells;
    for (size_t left = table->cell_count / table->column_count; whole && left > 0; left--)
        row = print_row(table, row, stream);
    free(table->cells);
    return whole ? EXIT_DONE : output_fail(EXIT_FAILED, "out of memory");
}
