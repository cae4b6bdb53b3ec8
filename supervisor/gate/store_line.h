/* One connection to Redis, which logs in, notices silence and is dialled again for ever. hiredis writes and parses
 * the protocol; its own connections have no time-outs and block on names. The process must ignore SIGPIPE. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>

#include "gate/store_url.h"

struct event_base;

enum {
    STORE_LINE_PATIENCE_S = 3
};

typedef struct store_line store_line_t;

/* `reply` is NULL if the connection was lost first. */
typedef void store_line_reply_t(void *context, const redisReply *reply);

typedef struct {
    void (*opened)(void *context);
    void (*lost)(void *context, const char *cause);                  /* also after a failed attempt; may be NULL */
    void (*message)(void *context, const char *text, size_t length); /* NULL unless it subscribes */
} store_line_owner_t;

/* `url` and `owner` are borrowed. NULL if memory ran out. */
store_line_t *store_line_new(struct event_base *base, const store_url_t *url, const store_line_owner_t *owner,
                             void *context);
void store_line_free(store_line_t *line);

/* Only between `opened` and `lost`. `done` runs once, in order, and may be NULL. */
void store_line_send(store_line_t *line, const char **words, size_t count, store_line_reply_t *done, void *context);

/* False for a lost connection, and for an error, which ends the connection: the next may find a server that has
 * finished loading, or a new primary. */
bool store_line_accept(store_line_t *line, const redisReply *reply);
