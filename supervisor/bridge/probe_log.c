/* Looks for a text in the server's log, through the descriptor that the game appends to. */
#include "bridge/probe.h"

enum {
    CHUNK_BYTES = 16 * 1024,
    CHUNKS_PER_TRY = 512,
    OVERLAP_BYTES = 4096, /* at least the longest text */
};

static off_t log_size(void)
{
    struct stat status;
    return fstat(STDERR_FILENO, &status) == 0 ? status.st_size : 0;
}

void probe_log_skip_to_end(probe_t *probe)
{
    probe->log.offset = log_size();
}

/* The bridge's own lines quote the text. They may start in the middle of one of the game's. */
static bool is_in_own_line(off_t at)
{
    char bytes[BRIDGE_LINE_BYTES + 2 * sizeof BRIDGE_PREFIX];
    const size_t prefix = strlen(BRIDGE_PREFIX), longest = prefix + BRIDGE_LINE_BYTES;
    const size_t before = at < (off_t)longest ? (size_t)at : longest;
    const ssize_t size = pread(STDERR_FILENO, bytes, before + prefix, at - (off_t)before);
    if (size < (ssize_t)before)
        return false;
    const char *line_break = memrchr(bytes, '\n', before), *line = line_break ? line_break + 1 : bytes;
    return memmem(line, (size_t)(bytes + size - line), BRIDGE_PREFIX, prefix) != NULL;
}

/* Moves on by a chunk, or to just after the text. Returns 1 if it was found, 0 if there is more to read, or -1. */
static int search_chunk(probe_t *probe)
{
    char bytes[CHUNK_BYTES + OVERLAP_BYTES];
    const size_t length = strlen(probe->value);
    const ssize_t size = pread(STDERR_FILENO, bytes, sizeof bytes, probe->log.offset);
    if (size < (ssize_t)length)
        return -1;
    const char *found = memmem(bytes, (size_t)size, probe->value, length);
    if (!found) {
        probe->log.offset += size - (ssize_t)length + 1;
        return 0;
    }
    const off_t at = probe->log.offset + (found - bytes);
    probe->log.offset = at + (off_t)length;
    return !is_in_own_line(at);
}

static void begin(probe_t *probe)
{
    if (probe->log.offset > log_size()) /* it was trimmed */
        probe->log.offset = 0;
    int found = probe->log.is_latched;
    for (int i = 0; i < CHUNKS_PER_TRY && found == 0; i++)
        found = search_chunk(probe);
    if (found <= 0) {
        probe_fail(probe, "not printed");
        return;
    }
    probe->log.is_latched = !probe->check->is_recurring;
    probe_log_skip_to_end(probe); /* old lines must not vouch for a game that has hung since */
    probe_pass(probe);
}

const probe_kind_t probe_log = {.name = "log", .begin = begin};
