/* JSON Web Tokens from a studio's identity provider. */
#pragma once

#include "gate/config.h"

enum {
    SIGN_IN_SUBJECT_SIZE = 256,
    SIGN_IN_LEEWAY_SECONDS = 30, /* for clocks that differ */
};

/* NULL if the key suits the algorithm; otherwise what it should have been. */
const char *sign_in_judge_key(const char *algorithm, const char *text);

/* Gives the token's `sub`, or -1 with what is wrong with it. */
int sign_in_check_jwt(const jwt_config_t *config, const char *token, int64_t now_unix_ms,
                      char subject[SIGN_IN_SUBJECT_SIZE], problem_t *problem);
