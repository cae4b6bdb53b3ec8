#include "cli/log_reader.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/log_trim.h"

enum {
    BLOCK_BYTES = 32 * 1024
};

int log_reader_seek_last(log_reader_t *reader, int64_t lines)
{
    struct stat file;
    if (fstat(reader->fd, &file) < 0)
        return -errno;
    off_t first = lseek(reader->fd, 0, SEEK_DATA);
    if (first < 0)
        first = errno == ENXIO ? file.st_size : 0;
    reader->position = lines ? first : file.st_size;
    /* The last byte belongs to the last line, whether or not it ends it. */
    for (off_t end = file.st_size - 1; lines > 0 && end > first; end -= BLOCK_BYTES) {
        char block[BLOCK_BYTES];
        off_t start = end - first > BLOCK_BYTES ? end - BLOCK_BYTES : first;
        ssize_t length = pread(reader->fd, block, (size_t)(end - start), start);
        if (length < 0)
            return -errno;
        while (length > 0 && lines > 0)
            lines -= block[--length] == '\n';
        if (lines == 0)
            reader->position = start + length + 1;
    }
    return 0;
}

/* How many bytes at the end may be completed by what follows: part of a character, or the CR of a CRLF. */
static size_t unfinished_bytes(const char *text, size_t length)
{
    for (size_t back = 1; back <= 3 && back <= length; back++) {
        unsigned char byte = (unsigned char)text[length - back];
        if (byte < 0x80)
            return back == 1 && byte == '\r';
        if (byte >= 0xC0)
            return back < 2U + (byte >= 0xE0) + (byte >= 0xF0) ? back : 0;
    }
    return 0;
}

static void write_printable(char *text, size_t length, FILE *stream)
{
    static char printable[4 * BLOCK_BYTES + 1];
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (text[i] != '\r' || i + 1 == length || text[i + 1] != '\n')
            text[kept++] = text[i];
    fwrite(printable, 1, text_make_printable(printable, sizeof(printable), text, kept, "\n\t"), stream);
}

static ssize_t copy_block(log_reader_t *reader, FILE *stream)
{
    char block[BLOCK_BYTES];
    size_t length = reader->held_count;
    ssize_t got = log_read_kept(reader->fd, &reader->position, block + length, sizeof(block) - length);
    if (got <= 0)
        return got;
    memcpy(block, reader->held, length);
    length += (size_t)got;
    if (reader->raw) {
        fwrite(block, 1, length, stream);
        return got;
    }
    reader->held_count = unfinished_bytes(block, length);
    length -= reader->held_count;
    memcpy(reader->held, block + length, reader->held_count);
    write_printable(block, length, stream);
    return got;
}

/* Stops at the length that it found at first, so that a game that writes without pause cannot keep it going. */
int log_reader_copy(log_reader_t *reader, bool final, FILE *stream)
{
    struct stat file;
    if (fstat(reader->fd, &file) < 0)
        return -errno;
    ssize_t got;
    do
        got = copy_block(reader, stream);
    while (got > 0 && reader->position < file.st_size && !ferror(stream));
    if (final) {
        write_printable(reader->held, reader->held_count, stream);
        reader->held_count = 0;
    }
    return got < 0 ? (int)got : 0;
}
