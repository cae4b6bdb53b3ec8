/* The `api`, `upstream` and `webhooks` sections. Tokens and PEM texts are the contents of the files that they name. */
#pragma once

#include "http/peer.h"
#include "http/tls.h"

enum {
    CONFIG_MAX_RECEIVERS = 16 /* upstreams, and as many webhooks */
};

typedef struct {
    bool is_enabled;
    http_address_t address;
    const char *token, *read_token; /* one may be NULL */
    http_tls_identity_t tls;        /* no certificate: plain text */
    uint32_t max_connections;
    int64_t idle_ms, request_ms;
} listener_config_t;

/* What an event is about. */
typedef enum {
    SUBJECT_ALLOCATION,
    SUBJECT_SERVER,
    SUBJECT_FLEET,
    SUBJECT_HOST,
} subject_t;

/* An upstream or a webhook. */
typedef struct {
    http_endpoint_t endpoint;
    int64_t every_ms;  /* an upstream's */
    uint32_t subjects; /* a webhook's: a bit for each subject_t */
} receiver_config_t;

typedef struct {
    receiver_config_t *items;
    uint32_t count;
} receivers_config_t;
