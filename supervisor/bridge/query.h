/* Valve's A2S_INFO and Multiplay's SQP, as pure functions on datagrams. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    QUERY_MALFORMED,
    QUERY_SEND, /* `request` goes to the server next */
    QUERY_ANSWERED,
} query_verdict_t;

typedef struct {
    query_verdict_t verdict;
    uint8_t request[32];
    size_t request_size;
    int players, max_players, bots;
} query_step_t;

query_step_t a2s_begin(void);
query_step_t a2s_read(const uint8_t *bytes, size_t size);

query_step_t sqp_begin(void);
query_step_t sqp_read(const uint8_t *bytes, size_t size);
