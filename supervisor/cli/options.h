/* From words to an invocation. Each function returns an exit status, and has said why if that is not EXIT_DONE. */
#pragma once

#include "cli/command.h"

/* Reads `words`, which it reorders and whose first is skipped, for the command that `invocation` names. */
int options_parse(int count, char **words, invocation_t *invocation);

/* Both leave the value alone when the option is absent. */
int options_read_duration(const invocation_t *invocation, option_t option, int64_t *ms);
int options_read_count(const invocation_t *invocation, option_t option, int64_t *count);

/* Says what is wrong and how the command is used, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int options_refuse(const command_t *command, const char *format, ...);

void options_print_help(const command_t *command);
