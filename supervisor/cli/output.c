#include "cli/output.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "http/json.h"

enum {
    LINE_BYTES = 8192
};

__attribute__((format(printf, 3, 0))) static void write_line(FILE *stream, const char *prefix, const char *format,
                                                             va_list arguments)
{
    char line[LINE_BYTES];
    char printable[4 * LINE_BYTES];
    vsnprintf(line, sizeof(line), format, arguments);
    text_make_printable(printable, sizeof(printable), line, strlen(line), "\t");
    if (stream == stderr)
        fflush(stdout); /* keeps the order when both go to one place */
    fprintf(stream, "%s%s\n", prefix, printable);
}

void output_line(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(stream, "", format, arguments);
    va_end(arguments);
}

void output_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(stderr, "paddock: ", format, arguments);
    va_end(arguments);
}

void output_indented(FILE *stream, const char *prefix, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        output_line(stream, "%s%.*s", prefix, (int)length, text);
        text += length + (text[length] == '\n');
    }
}

static int write_piece(const char *piece, size_t length, void *stream)
{
    fwrite_unlocked(piece, 1, length, stream); /* output_flush finds a failure */
    return 0;
}

int output_json(json_t *value)
{
    int result = value ? json_dump_callback(value, write_piece, stdout, 0) : -1;
    json_decref(value);
    if (result < 0)
        return output_fail(EXIT_FAILED, "out of memory");
    putchar('\n');
    return EXIT_DONE;
}

int output_flush(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_DONE;
    output_note("cannot write the output: %s", strerror(errno));
    clearerr(stdout);
    return EXIT_FAILED;
}

const char *output_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
