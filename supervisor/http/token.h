/* Bearer tokens. This is the only part of the server that needs libcrypto. */
#pragma once

#include "http/server.h"

enum {
    HTTP_MIN_TOKEN_BYTES = 16,
    HTTP_MAX_TOKEN_BYTES = 512,
};

/* Whether the request has "Authorization: Bearer TOKEN". The time that it takes tells nothing of `token`, which may be
 * NULL for none. */
bool http_presents_token(const http_request_t *request, const char *token);
