/* The configured algorithm alone decides how a signature is checked; a token's header only has to agree with it. */
#include "gate/sign_in_jwt.h"

#include <nettle/base64.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "base/text.h"
#include "http/json.h"

enum {
    MIN_SHARED_SECRET_BYTES = 32,
    MIN_RSA_BITS = 2048,
};

typedef struct {
    uint8_t *bytes;
    size_t size;
} bytes_t;

/* The caller frees it. It is empty if the text is not base64url. */
static bytes_t decode(const char *text, const char *end)
{
    const size_t length = (size_t)(end - text);
    uint8_t *bytes = malloc(BASE64_DECODE_LENGTH(length) + 1);
    size_t size = 0;
    struct base64_decode_ctx state;
    base64url_decode_init(&state);
    const bool is_valid = bytes && base64_decode_update(&state, &size, bytes, length, text);
    return (bytes_t){bytes, is_valid ? size : 0};
}

static json_t *decode_object(const char *text, const char *end)
{
    const bytes_t decoded = decode(text, end);
    json_t *object = json_parse_object((char *)decoded.bytes, decoded.size, &(problem_t){0});
    free(decoded.bytes);
    return object;
}

/* ES256 and the like end in the bits of their hash. */
static int bits_of(const char *algorithm)
{
    return (int)strtol(algorithm + 2, NULL, 10);
}

static const EVP_MD *hash_of(const char *algorithm)
{
    if (bits_of(algorithm) == 256)
        return EVP_sha256();
    return bits_of(algorithm) == 384 ? EVP_sha384() : EVP_sha512();
}

static EVP_PKEY *read_public_key(const char *text)
{
    BIO *input = BIO_new_mem_buf(text, -1);
    EVP_PKEY *key = input ? PEM_read_bio_PUBKEY(input, NULL, NULL, "") : NULL;
    BIO_free(input);
    return key;
}

const char *sign_in_judge_key(const char *algorithm, const char *text)
{
    if (algorithm[0] == 'H') {
        const bool is_secret = strlen(text) >= MIN_SHARED_SECRET_BYTES && !strstr(text, "-----BEGIN");
        return is_secret ? NULL : "a shared secret of at least 32 bytes";
    }
    EVP_PKEY *key = read_public_key(text);
    const int bits = key && EVP_PKEY_is_a(key, algorithm[0] == 'R' ? "RSA" : "EC") ? EVP_PKEY_get_bits(key) : 0;
    EVP_PKEY_free(key);
    ERR_clear_error();
    if (algorithm[0] == 'R')
        return bits >= MIN_RSA_BITS ? NULL : "a PEM public key, RSA of at least 2048 bits";
    return bits == bits_of(algorithm) ? NULL : "a PEM public key on P-256 for ES256, or on P-384 for ES384";
}

/* A JWT has the two numbers side by side, and OpenSSL wants them in DER. For OPENSSL_free. */
static bytes_t curve_signature_in_der(bytes_t signature, int half)
{
    bytes_t der = {0};
    if (signature.size != 2 * (size_t)half)
        return der;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(signature.bytes, half, NULL), *s = BN_bin2bn(signature.bytes + half, half, NULL);
    if (pair && ECDSA_SIG_set0(pair, r, s)) {
        const int size = i2d_ECDSA_SIG(pair, &der.bytes);
        der.size = size > 0 ? (size_t)size : 0;
    } else {
        BN_free(r);
        BN_free(s);
    }
    ECDSA_SIG_free(pair);
    return der;
}

static bool matches_public_key(const char *algorithm, const char *pem, const char *text, size_t length,
                               bytes_t signature)
{
    bytes_t der = {0};
    if (algorithm[0] == 'E')
        signature = der = curve_signature_in_der(signature, bits_of(algorithm) / 8);
    EVP_PKEY *key = read_public_key(pem);
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    const bool matches = key && state && signature.size > 0 &&
                         EVP_DigestVerifyInit(state, NULL, hash_of(algorithm), NULL, key) == 1 &&
                         EVP_DigestVerify(state, signature.bytes, signature.size, (const uint8_t *)text, length) == 1;
    EVP_MD_CTX_free(state);
    EVP_PKEY_free(key);
    OPENSSL_free(der.bytes);
    return matches;
}

static bool matches_secret(const char *algorithm, const char *secret, const char *text, size_t length,
                           bytes_t signature)
{
    uint8_t expected[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    return HMAC(hash_of(algorithm), secret, (int)strlen(secret), (const uint8_t *)text, length, expected, &size) &&
           signature.size == size && CRYPTO_memcmp(expected, signature.bytes, size) == 0;
}

static bool is_signed(const jwt_config_t *config, const char *token, const char *last_dot)
{
    const bytes_t signature = decode(last_dot + 1, last_dot + strlen(last_dot));
    bool matches = false;
    for (uint32_t i = 0; !matches && i < config->key_count; i++)
        matches = (config->algorithm[0] == 'H' ? matches_secret : matches_public_key)(
            config->algorithm, config->keys[i], token, (size_t)(last_dot - token), signature);
    free(signature.bytes);
    ERR_clear_error(); /* or a TLS connection would take it for its own */
    return matches;
}

/* `crit` names extensions that must be understood, and none is. */
static bool has_our_header(const jwt_config_t *config, const char *token, const char *first_dot)
{
    json_t *header = decode_object(token, first_dot);
    const bool is_ours = text_equal(json_string_value(json_object_get(header, "alg")), config->algorithm) &&
                         !json_object_get(header, "crit");
    json_decref(header);
    return is_ours;
}

static bool names_audience(const json_t *claim, const char *audience)
{
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (text_equal(json_string_value(json_array_get(claim, i)), audience))
            return true;
    return text_equal(json_string_value(claim), audience);
}

static int check_claims(const jwt_config_t *config, const json_t *claims, double now, problem_t *problem)
{
    const json_t *expiry = json_object_get(claims, "exp"), *start = json_object_get(claims, "nbf");
    const size_t subject_length = json_string_length(json_object_get(claims, "sub"));
    if (!json_is_number(expiry))
        return problem_set(problem, "the JWT has no `exp`");
    if (now >= json_number_value(expiry) + SIGN_IN_LEEWAY_SECONDS)
        return problem_set(problem, "the JWT has expired");
    if (start && (!json_is_number(start) || now < json_number_value(start) - SIGN_IN_LEEWAY_SECONDS))
        return problem_set(problem, "the JWT is not valid yet");
    if (!text_equal(json_string_value(json_object_get(claims, "iss")), config->issuer))
        return problem_set(problem, "the JWT is from another issuer");
    if (!names_audience(json_object_get(claims, "aud"), config->audience))
        return problem_set(problem, "the JWT is for another audience");
    if (subject_length == 0 || subject_length >= SIGN_IN_SUBJECT_SIZE)
        return problem_set(problem, "the JWT needs a `sub` of 1 to %d bytes", SIGN_IN_SUBJECT_SIZE - 1);
    return 0;
}

int sign_in_check_jwt(const jwt_config_t *config, const char *token, int64_t now_unix_ms,
                      char subject[SIGN_IN_SUBJECT_SIZE], problem_t *problem)
{
    const char *first_dot = strchr(token, '.'), *last_dot = strrchr(token, '.');
    if (!first_dot || first_dot == last_dot || !has_our_header(config, token, first_dot))
        return problem_set(problem, "this is not a JWT that is signed with %s", config->algorithm);
    if (!is_signed(config, token, last_dot))
        return problem_set(problem, "the JWT is not signed by any of the gate's keys");
    json_t *claims = decode_object(first_dot + 1, last_dot);
    const int result = check_claims(config, claims, (double)now_unix_ms / 1000, problem);
    if (result == 0)
        text_copy(subject, SIGN_IN_SUBJECT_SIZE, json_string_value(json_object_get(claims, "sub")));
    json_decref(claims);
    return result;
}
