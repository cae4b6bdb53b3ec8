/* The status page, which holds no data. */
#include "api/routes.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

/* The Makefile knows that this file depends on the page. */
__asm__(".pushsection .rodata\n"
        ".global status_page\n"
        ".hidden status_page\n"
        "status_page:\n"
        ".incbin \"supervisor/api/page.html\"\n"
        ".byte 0\n"
        ".popsection");
extern const char status_page[];

typedef struct {
    char base64[48];
} digest_t;

/* Of what is between two tags. On failure it is empty, and so allows nothing. */
static digest_t digest_of(const char *opening, const char *closing)
{
    digest_t digest = {""};
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    const char *tag = strstr(status_page, opening);
    const char *end = tag ? strstr(tag, closing) : NULL;
    if (end) {
        const char *start = tag + strlen(opening);
        if (SHA256((const unsigned char *)start, (size_t)(end - start), bytes))
            EVP_EncodeBlock((unsigned char *)digest.base64, bytes, sizeof bytes);
    }
    return digest;
}

void route_page(http_request_t *request, void *context)
{
    (void)context;
    char policy[512];
    snprintf(policy, sizeof policy,
             "default-src 'none'; script-src 'sha256-%s'; style-src 'sha256-%s'; connect-src 'self'; img-src data:; "
             "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
             "trusted-types 'none'",
             digest_of("<script type=\"module\">", "</script>").base64, digest_of("<style>", "</style>").base64);
    http_add_header(request, "Content-Security-Policy", policy);
    http_add_header(request, "Referrer-Policy", "no-referrer");
    http_add_header(request, "Cache-Control", "no-cache");
    http_reply_text(request, 200, "text/html; charset=utf-8", status_page, strlen(status_page));
}
