#include "http/token.h"

#include <openssl/crypto.h>
#include <string.h>

bool http_presents_token(const http_request_t *request, const char *token)
{
    static const char scheme[] = "Bearer ";
    const char *presented = http_header(request, "Authorization");
    if (!token || !token[0] || !presented || strncasecmp(presented, scheme, strlen(scheme)) != 0)
        return false;
    presented += strlen(scheme);
    presented += strspn(presented, " ");
    if (strlen(presented) > HTTP_MAX_TOKEN_BYTES)
        return false;
    /* Both are padded to one size, so that the length is hidden too. */
    char theirs[HTTP_MAX_TOKEN_BYTES + 1] = "", ours[HTTP_MAX_TOKEN_BYTES + 1] = "";
    memcpy(theirs, presented, strnlen(presented, sizeof theirs));
    memcpy(ours, token, strnlen(token, sizeof ours));
    return CRYPTO_memcmp(theirs, ours, sizeof ours) == 0;
}
