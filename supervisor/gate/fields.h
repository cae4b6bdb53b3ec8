/* Lenient reading of JSON: what is absent, or of another type, is "", 0 or false. */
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

static inline bool is_true_in(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

/* The object in an array whose `player` this is, or NULL. */
static inline json_t *find_player(const json_t *array, const char *player)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_in_is(json_array_get(array, i), "player", player))
            return json_array_get(array, i);
    return NULL;
}

/* A new object with those of `names` that are there. The list ends with NULL. */
static inline json_t *fields_pick(const json_t *object, const char *const *names)
{
    json_t *picked = json_object();
    for (; *names; names++) {
        json_t *value = json_object_get(object, *names);
        if (value && !json_is_null(value) && json_object_set(picked, *names, value) < 0) {
            json_decref(picked);
            return NULL;
        }
    }
    return picked;
}
#define FIELDS_PICK(object, ...) fields_pick(object, (const char *const[]){__VA_ARGS__, NULL})
