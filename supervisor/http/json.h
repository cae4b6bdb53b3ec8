/* Typed reading of JSON objects, with refusals that a caller can act on. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/problem.h"

struct evbuffer;

typedef enum {
    FIELD_OPTIONAL,
    FIELD_REQUIRED,
} field_need_t;

/* A new reference, or NULL. Duplicate keys and NUL characters are refused; no bytes at all are {}. */
json_t *json_parse_object(const char *bytes, size_t length, problem_t *problem);

/* Refuses a field that is not among `known`, which ends with NULL. */
int json_check_fields(json_t *object, const char *const *known, problem_t *problem);

/* Each reader returns 1 when it has set `value`, 0 when an optional field is absent or null, and -1 for a refusal.
 * Text is borrowed from `object`; required text may not be empty. */
int json_read_text(const json_t *object, const char *name, field_need_t need, size_t max_bytes, const char **value,
                   problem_t *problem);
int json_read_integer(const json_t *object, const char *name, field_need_t need, int64_t min, int64_t max,
                      int64_t *value, problem_t *problem);
int json_read_bool(const json_t *object, const char *name, field_need_t need, bool *value, problem_t *problem);

/* For peers that ignore the case of keys. NULL if the field is absent or null. */
json_t *json_get_any_case(const json_t *object, const char *name);

/* Whether every item of a list, or every value of an object, is text. */
bool json_holds_only_text(json_t *many);

/* A JSON string from any bytes: control characters other than line feed and tab, and broken UTF-8, become \xNN. */
json_t *json_printable(const char *text);

/* Likewise, but null for "". */
static inline json_t *json_optional_text(const char *text)
{
    return text[0] ? json_printable(text) : json_null();
}

/* Null for 0. */
static inline json_t *json_optional_integer(int64_t number)
{
    return number ? json_integer(number) : json_null();
}

typedef struct {
    const char *name; /* NULL ends a list */
    json_t *value;
} json_field_t;

/* Adds fields to `object`, taking over it and their values. NULL if any of them is, so failures can be nested. */
json_t *json_extend(json_t *object, const json_field_t *fields);
#define JSON_EXTEND(object, ...) json_extend(object, (const json_field_t[]){__VA_ARGS__, {0}})
#define JSON_OBJECT_OF(...) JSON_EXTEND(json_object(), __VA_ARGS__)

/* {"error": {"code", "message"}}, for a reply that adds fields of its own. */
json_t *json_error_object(const char *code, const char *message);

/* Compact, with a line feed after it. */
int json_append_line(struct evbuffer *output, const json_t *value);

/* What is built after jansson has been refused memory may lack parts. Watching, or parsing, starts afresh. */
void json_watch_memory(void);
bool json_has_run_out_of_memory(void);
