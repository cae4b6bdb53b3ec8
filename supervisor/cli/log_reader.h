/* Reading a log that a game appends to, and whose old part may be punched out at any time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

typedef struct {
    int fd;
    off_t position;
    bool raw; /* control characters pass through */
    char held[3];
    size_t held_count;
} log_reader_t;

/* Moves to the start of the last `lines` lines. Failures are -errno. */
int log_reader_seek_last(log_reader_t *reader, int64_t lines);

/* Copies what the log holds now. Unless `final`, half a character at its end is held for the next call. */
int log_reader_copy(log_reader_t *reader, bool final, FILE *stream);
