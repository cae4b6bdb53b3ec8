#include "gate/store_line.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/text.h"
#include "http/address.h"
#include "http/lookup.h"

enum {
    FIRST_PAUSE_MS = 25,
    LONGEST_PAUSE_MS = 800,
};

typedef struct command {
    STAILQ_ENTRY(command) link;
    store_line_reply_t *done;
    void *context;
} command_t;

struct store_line {
    struct event_base *base;
    const store_url_t *url;
    const store_line_owner_t *owner;
    void *context;
    struct event *redial, *pulse;
    int pause_ms;

    http_lookup_t *lookup;
    http_addresses_t addresses;
    size_t tried;

    struct bufferevent *socket;
    redisReader *reader;
    STAILQ_HEAD(, command) commands;
    bool connected;
    int silent_s; /* since the dial or the ping that is unanswered; -1 if there is none */
};

static void answer_oldest(store_line_t *line, const redisReply *reply)
{
    command_t *command = STAILQ_FIRST(&line->commands);
    STAILQ_REMOVE_HEAD(&line->commands, link);
    if (command->done)
        command->done(command->context, reply);
    free(command);
}

static void hang_up(store_line_t *line)
{
    if (line->socket)
        bufferevent_free(line->socket);
    if (line->reader)
        redisReaderFree(line->reader);
    line->socket = NULL;
    line->reader = NULL;
    evtimer_del(line->pulse);
    while (!STAILQ_EMPTY(&line->commands))
        answer_oldest(line, NULL);
}

static void lose(store_line_t *line, const char *cause)
{
    char shown[300];
    text_copy(shown, sizeof shown, cause); /* it may be the reader's */
    hang_up(line);
    if (!line->connected && line->tried < line->addresses.count) {
        evtimer_add(line->redial, &(struct timeval){0});
        return;
    }
    line->addresses.count = 0;
    evtimer_add(line->redial, &(struct timeval){.tv_usec = line->pause_ms * 1000});
    if (line->pause_ms < LONGEST_PAUSE_MS)
        line->pause_ms *= 2;
    if (line->owner->lost)
        line->owner->lost(line->context, shown);
}

bool store_line_accept(store_line_t *line, const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_ERROR)
        lose(line, reply->str);
    return reply && reply->type != REDIS_REPLY_ERROR;
}

void store_line_send(store_line_t *line, const char **words, size_t count, store_line_reply_t *done, void *context)
{
    char *bytes = NULL;
    int length = line->socket ? redisFormatCommandArgv(&bytes, (int)count, words, NULL) : -1;
    command_t *command = length > 0 ? malloc(sizeof *command) : NULL;
    if (command && bufferevent_write(line->socket, bytes, (size_t)length) == 0) {
        *command = (command_t){.done = done, .context = context};
        STAILQ_INSERT_TAIL(&line->commands, command, link);
    } else {
        free(command);
        if (done)
            done(context, NULL);
    }
    redisFreeCommand(bytes);
}

static bool is_message(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements == 3 && text_equal(reply->element[0]->str, "message") &&
           reply->element[2]->type == REDIS_REPLY_STRING;
}

static void dispatch(store_line_t *line, const redisReply *reply)
{
    if (line->owner->message && is_message(reply)) {
        line->owner->message(line->context, reply->element[2]->str, reply->element[2]->len);
    } else if (STAILQ_EMPTY(&line->commands)) {
        lose(line, "it answered what was not asked");
    } else {
        answer_oldest(line, reply);
    }
}

static void on_input(struct bufferevent *socket, void *context)
{
    store_line_t *line = context;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t length = evbuffer_get_length(input);
    redisReaderFeed(line->reader, (const char *)evbuffer_pullup(input, -1), length);
    evbuffer_drain(input, length);
    while (line->reader) {
        void *reply = NULL;
        if (redisReaderGetReply(line->reader, &reply) != REDIS_OK)
            lose(line, line->reader->errstr);
        if (!reply)
            return;
        dispatch(line, reply);
        freeReplyObject(reply);
    }
}

static void on_ready(void *context, const redisReply *reply)
{
    store_line_t *line = context;
    if (!store_line_accept(line, reply))
        return;
    line->silent_s = -1;
    line->owner->opened(line->context);
}

/* The server's words are not shown, because some of its errors quote the command. */
static void on_login(void *context, const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_ERROR)
        lose(context, "it refused the user or the password");
}

static void on_event(struct bufferevent *socket, short what, void *context)
{
    store_line_t *line = context;
    if (!(what & BEV_EVENT_CONNECTED)) {
        lose(line, what & BEV_EVENT_EOF ? "it closed the connection" : strerror(EVUTIL_SOCKET_ERROR()));
        return;
    }
    line->connected = true;
    setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    const store_url_t *url = line->url;
    if (*url->user)
        store_line_send(line, (const char *[]){"AUTH", url->user, url->password}, 3, on_login, line);
    else if (*url->password)
        store_line_send(line, (const char *[]){"AUTH", url->password}, 2, on_login, line);
    store_line_send(line, (const char *[]){"SELECT", url->database}, 2, on_ready, line);
}

static void on_pong(void *context, const redisReply *reply)
{
    store_line_t *line = context;
    if (!store_line_accept(line, reply))
        return;
    line->silent_s = -1;
    line->pause_ms = FIRST_PAUSE_MS;
}

/* Answers come in order, so a deadline on a ping each second bounds every command. Counting beats in place of time
 * keeps a stall of our own from being blamed on the server. */
static void on_pulse(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor, (void)what;
    store_line_t *line = context;
    if (++line->silent_s == 0)
        store_line_send(line, (const char *[]){"PING"}, 1, on_pong, line);
    else if (line->silent_s >= STORE_LINE_PATIENCE_S)
        lose(line, "it does not answer");
}

static void dial_next(store_line_t *line)
{
    const char *number = line->addresses.numbers[line->tried++];
    char text[INET6_ADDRSTRLEN + 16];
    (void)snprintf(text, sizeof text, strchr(number, ':') ? "[%s]:%u" : "%s:%u", number, line->url->port);
    http_address_t address;
    line->connected = false;
    line->silent_s = 0;
    line->reader = redisReaderCreate();
    line->socket = bufferevent_socket_new(line->base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!line->reader || !line->socket || !http_address_parse(text, &address) ||
        bufferevent_socket_connect(line->socket, &address.socket.any, sizeof address.socket) < 0) {
        lose(line, "no connection to its address can be started");
        return;
    }
    bufferevent_setcb(line->socket, on_input, NULL, on_event, line);
    bufferevent_enable(line->socket, EV_READ);
    evtimer_add(line->pulse, &(struct timeval){.tv_sec = 1});
}

static void on_addresses(void *context, const http_addresses_t *addresses)
{
    store_line_t *line = context;
    line->lookup = NULL;
    line->addresses = *addresses;
    line->tried = 0;
    if (addresses->count)
        dial_next(line);
    else
        lose(line, addresses->problem.text);
}

static void on_redial(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor, (void)what;
    store_line_t *line = context;
    if (line->tried < line->addresses.count) {
        dial_next(line);
        return;
    }
    line->lookup = http_lookup_start(line->base, line->url->host, on_addresses, line);
    if (!line->lookup)
        lose(line, "out of memory");
}

store_line_t *store_line_new(struct event_base *base, const store_url_t *url, const store_line_owner_t *owner,
                             void *context)
{
    store_line_t *line = malloc(sizeof *line);
    if (!line)
        return NULL;
    *line = (store_line_t){.base = base, .url = url, .owner = owner, .context = context, .pause_ms = FIRST_PAUSE_MS};
    STAILQ_INIT(&line->commands);
    line->redial = evtimer_new(base, on_redial, line);
    line->pulse = event_new(base, -1, EV_PERSIST, on_pulse, line);
    if (line->redial && line->pulse && evtimer_add(line->redial, &(struct timeval){0}) == 0)
        return line;
    store_line_free(line);
    return NULL;
}

void store_line_free(store_line_t *line)
{
    if (!line)
        return;
    if (line->lookup)
        http_lookup_cancel(line->lookup);
    if (line->pulse) {
        hang_up(line);
        event_free(line->pulse);
    }
    if (line->redial)
        event_free(line->redial);
    free(line);
}
