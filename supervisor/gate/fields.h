/* Lenient reading of JSON: what is absent, or of another type, is "" or 0. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline const char *text_in(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static inline int64_t integer_in(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static inline bool text_in_is(const json_t *object, const char *name, const char *text)
{
    return strcmp(text_in(object, name), text) == 0;
}
