#include "os/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/text.h"
#include "os/files.h"

#define FOLDER_MODE 0750
#define ESCAPE_BYTES 4 /* \xNN */
#define OPEN_FLAGS (O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

static int check_path_length(int length, const char *log_dir, problem_t *problem)
{
    if (length >= 0 && length < PATH_MAX)
        return 0;
    problem_set(problem, "a log's path under %.60s... would be longer than %d bytes", log_dir, PATH_MAX - 1);
    return -ENAMETOOLONG;
}

int logs_path(char path[PATH_MAX], const char *log_dir, const char *fleet, const char *server, problem_t *problem)
{
    return check_path_length(snprintf(path, PATH_MAX, "%s/%s/%s.log", log_dir, fleet, server), log_dir, problem);
}

int logs_make_folder(const char *log_dir, const char *fleet, problem_t *problem)
{
    char path[PATH_MAX];
    int result = check_path_length(snprintf(path, sizeof path, "%s/%s", log_dir, fleet), log_dir, problem);
    return result < 0 ? result : files_make_folders(path, FOLDER_MODE, NULL, problem);
}

static size_t read_end(const char *path, char bytes[LOGS_TAIL_MAX_BYTES])
{
    int descriptor = open(path, O_RDONLY | OPEN_FLAGS);
    if (descriptor < 0)
        return 0;
    struct stat status;
    ssize_t length = 0;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        off_t start = status.st_size > LOGS_TAIL_MAX_BYTES ? status.st_size - LOGS_TAIL_MAX_BYTES : 0;
        length = pread(descriptor, bytes, LOGS_TAIL_MAX_BYTES, start);
    }
    close(descriptor);
    return length > 0 ? (size_t)length : 0;
}

/* Turns CRLF into LF, and drops the newlines at the end and the zeros with which a trimmed log starts. */
static size_t tidy(char *bytes, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        bool is_hole = kept == 0 && bytes[i] == '\0';
        bool ends_line = bytes[i] == '\r' && (i + 1 == length || bytes[i + 1] == '\n');
        if (!is_hole && !ends_line)
            bytes[kept++] = bytes[i];
    }
    while (kept > 0 && bytes[kept - 1] == '\n')
        kept--;
    return kept;
}

static size_t start_of_last_lines(const char *bytes, size_t length, unsigned lines)
{
    size_t start = length;
    while (start > 0 && !(bytes[start - 1] == '\n' && --lines == 0))
        start--;
    return start;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

size_t logs_tail(const char *path, unsigned lines, char *text, size_t size)
{
    if (size == 0)
        return 0;
    char bytes[LOGS_TAIL_MAX_BYTES];
    size_t length = lines > 0 ? tidy(bytes, read_end(path, bytes)) : 0;
    size_t start = start_of_last_lines(bytes, length, lines);

    char printable[LOGS_TAIL_MAX_BYTES * ESCAPE_BYTES + 1];
    length = text_make_printable(printable, sizeof printable, bytes + start, length - start, "\n\t");
    start = length < size ? 0 : length - (size - 1);
    while (continues_character(printable[start]))
        start++;
    memcpy(text, printable + start, length - start + 1);
    return length - start;
}

static int check_console_line(const char *line, problem_t *problem)
{
    if (strlen(line) > LOGS_CONSOLE_LINE_MAX_BYTES) {
        problem_set(problem, "a console line is at most %d bytes", LOGS_CONSOLE_LINE_MAX_BYTES);
        return -EMSGSIZE;
    }
    if (strpbrk(line, "\r\n")) {
        problem_set(problem, "a console line cannot contain a line break");
        return -EINVAL;
    }
    return 0;
}

static int write_line(int fifo, const char *line, problem_t *problem)
{
    struct stat status;
    if (fstat(fifo, &status) < 0 || !S_ISFIFO(status.st_mode)) {
        problem_set(problem, "the server's console is not a FIFO");
        return -EINVAL;
    }
    const struct iovec parts[] = {{(void *)line, strlen(line)}, {"\n", 1}};
    if (writev(fifo, parts, COUNT_OF(parts)) >= 0)
        return 0;
    if (errno != EAGAIN)
        return problem_from_errno(problem, "cannot write to the server's console");
    problem_set(problem, "the server is not reading its console, which is full");
    return -EAGAIN;
}

int logs_write_console(const char *fifo_path, const char *line, problem_t *problem)
{
    int result = check_console_line(line, problem);
    if (result < 0)
        return result;

    /* Opening to write shows whether the server has the FIFO open. Being a reader too then rules out SIGPIPE. */
    int probe = open(fifo_path, O_WRONLY | O_NOFOLLOW | OPEN_FLAGS);
    if (probe < 0 && errno == ENXIO) {
        problem_set(problem, "the server does not have its console open");
        return -ENXIO;
    }
    if (probe >= 0)
        close(probe);
    int fifo = open(fifo_path, O_RDWR | O_NOFOLLOW | OPEN_FLAGS);
    if (fifo < 0)
        return problem_from_errno(problem, "cannot open the console %s", fifo_path);
    result = write_line(fifo, line, problem);
    close(fifo);
    return result;
}
