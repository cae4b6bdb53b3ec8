#include "gate/sign_in_jwt.h"

#include <jansson.h>
#include <jwt.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "base/text.h"

/* libjwt verifies by whatever algorithm the token names, so that is checked before any key is used. */
static int check_header(const jwt_config_t *config, const char *token, problem_t *problem)
{
    jwt_t *unverified = NULL;
    if (jwt_decode(&unverified, token, NULL, 0) != 0)
        return problem_set(problem, "it is not a JWT that is signed with %s", config->algorithm);
    const bool is_ours = jwt_get_alg(unverified) == jwt_str_alg(config->algorithm);
    jwt_free(unverified);
    return is_ours ? 0 : problem_set(problem, "the JWT is not signed with %s", config->algorithm);
}

static json_t *verified_claims(const jwt_config_t *config, const char *token)
{
    for (uint32_t i = 0; i < config->key_count; i++) {
        jwt_t *jwt = NULL;
        const int failure =
            jwt_decode(&jwt, token, (const unsigned char *)config->keys[i], (int)strlen(config->keys[i]));
        ERR_clear_error(); /* or a TLS connection would take it for its own */
        if (failure)
            continue;
        char *text = jwt_get_grants_json(jwt, NULL);
        json_t *claims = text ? json_loads(text, 0, NULL) : NULL;
        free(text);
        jwt_free(jwt);
        return claims;
    }
    return NULL;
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
    if (check_header(config, token, problem) < 0)
        return -1;
    json_t *claims = verified_claims(config, token);
    if (!claims)
        return problem_set(problem, "the JWT is not signed by any of the gate's keys");
    const int result = check_claims(config, claims, (double)now_unix_ms / 1000, problem);
    if (result == 0)
        text_copy(subject, SIGN_IN_SUBJECT_SIZE, json_string_value(json_object_get(claims, "sub")));
    json_decref(claims);
    return result;
}
