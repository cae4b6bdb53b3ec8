/* Testing and copying the fields of JSON that the gate itself wrote. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "gate/fields.h"

static inline bool field_is(const json_t *object, const char *name, const char *text)
{
    return strcmp(text_in(object, name), text) == 0;
}

static inline bool field_is_true(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

/* The object in an array whose `player` this is, or NULL. */
static inline json_t *find_player(const json_t *array, const char *player)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (field_is(json_array_get(array, i), "player", player))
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
