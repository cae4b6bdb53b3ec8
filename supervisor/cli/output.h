/* All text leaves through here or through a table, so that none of it can steer a terminal. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* One line; a line break inside it is escaped too. */
__attribute__((format(printf, 2, 3))) void output_line(FILE *stream, const char *format, ...);

/* "paddock: ..." on stderr. */
__attribute__((format(printf, 1, 2))) void output_note(const char *format, ...);

/* A note, which then gives `status`. */
#define output_fail(status, ...) (output_note(__VA_ARGS__), (status))

/* Each line of `text`, after `prefix`. */
void output_indented(FILE *stream, const char *prefix, const char *text);

/* One line on stdout. Takes over `value`; NULL, as from a json_pack that failed, is a failure. Returns an exit status.
 */
int output_json(json_t *value);

/* Returns an exit status: a full disk is a failure, and not a short answer. */
int output_flush(void);

/* "s" or "". */
const char *output_plural(uint64_t count);
