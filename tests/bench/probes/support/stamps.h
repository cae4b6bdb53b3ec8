/* A shared file in which games note when things happened to them, so that no figure includes a probe's own wake-up. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    STAMPS_MAX_STARTS = 16384
};

typedef struct {
    _Atomic int64_t at_ns; /* 0 until `pid` is there */
    int64_t pid;
} stamp_t;

typedef struct {
    _Atomic int64_t started;
    _Atomic int64_t allocated_ns; /* of the latest allocation */
    _Atomic int64_t ended;        /* matches */
    stamp_t starts[STAMPS_MAX_STARTS];
} stamps_t;

/* Creates the file if it is not there. */
stamps_t *stamps_open(const char *path);

void stamps_note_start(stamps_t *stamps);

/* Waits for that start, counting from 0. */
const stamp_t *stamps_await_start(const stamps_t *stamps, long number);
