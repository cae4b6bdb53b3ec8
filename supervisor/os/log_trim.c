#include "os/log_trim.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_SEARCH_BYTES 4096

/* The start of a line, at `offset` or shortly before it; `offset` itself within a very long line. */
static off_t line_start(int fd, off_t offset)
{
    char bytes[LINE_SEARCH_BYTES];
    off_t from = offset > LINE_SEARCH_BYTES ? offset - LINE_SEARCH_BYTES : 0;
    ssize_t length = pread(fd, bytes, (size_t)(offset - from), from);
    const char *newline = length > 0 ? memrchr(bytes, '\n', (size_t)length) : NULL;
    return newline ? from + (newline - bytes) + 1 : offset;
}

/* Where the part to keep starts, 0 if all is kept, or -errno. */
static off_t find_cut(int fd, off_t keep_bytes)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    off_t cut = status.st_size - (keep_bytes > LOG_TRIM_MIN_KEPT_BYTES ? keep_bytes : LOG_TRIM_MIN_KEPT_BYTES);
    return cut > 0 ? line_start(fd, cut) : 0;
}

int log_trim(int fd, off_t keep_bytes)
{
    off_t cut = find_cut(fd, keep_bytes);
    if (cut <= 0)
        return (int)cut;
    off_t start = lseek(fd, 0, SEEK_DATA);
    if (start < 0)
        return errno == ENXIO ? 0 : -errno;
    if (start >= cut)
        return 0;
    /* Some file systems make holes without reporting them. There, steps from 0 would never get anywhere. */
    struct stat status;
    if (start == 0 && fstat(fd, &status) == 0 && status.st_blocks * 512 < status.st_size)
        start = status.st_size - status.st_blocks * 512;
    off_t end = cut - start > LOG_TRIM_STEP_BYTES ? line_start(fd, start + LOG_TRIM_STEP_BYTES) : cut;
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, end) == 0)
        return end < cut;
    return errno == EOPNOTSUPP || errno == ENOSYS ? log_trim_by_moving(fd, keep_bytes) : -errno;
}

int log_trim_by_moving(int fd, off_t keep_bytes)
{
    off_t cut = find_cut(fd, keep_bytes < LOG_TRIM_MOVED_MAX_BYTES ? keep_bytes : LOG_TRIM_MOVED_MAX_BYTES);
    if (cut <= 0)
        return (int)cut;
    char bytes[64 << 10];
    off_t moved = 0;
    /* Reads on to the end as it is now, but does not chase a game that writes faster than we copy. */
    while (moved < 4 * LOG_TRIM_MOVED_MAX_BYTES) {
        ssize_t length = pread(fd, bytes, sizeof bytes, cut + moved);
        if (length == 0)
            break;
        if (length < 0 || (length = pwrite(fd, bytes, (size_t)length, moved)) < 0)
            return -errno;
        moved += length;
    }
    return ftruncate(fd, moved) < 0 ? -errno : 0;
}

static size_t drop_nul_bytes(char *bytes, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length; at++)
        if (bytes[at])
            bytes[kept++] = bytes[at];
    return kept;
}

ssize_t log_read_kept(int fd, off_t *offset, char *bytes, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (*offset > status.st_size)
        *offset = 0;
    for (;;) {
        off_t data = lseek(fd, *offset, SEEK_DATA);
        if (data < 0)
            return errno == ENXIO ? 0 : -errno;
        ssize_t length = pread(fd, bytes, size, data);
        if (length <= 0)
            return length < 0 ? -errno : 0;
        *offset = data + length;
        size_t kept = drop_nul_bytes(bytes, (size_t)length);
        if (kept)
            return (ssize_t)kept;
    }
}
