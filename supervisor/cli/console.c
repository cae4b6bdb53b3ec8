/* `paddock console`: types a line on a server's standard input. */
#include <limits.h>
#include <string.h>

#include "cli/call.h"
#include "cli/output.h"
#include "os/logs.h"

static int console(const invocation_t *invocation)
{
    char line[LOGS_CONSOLE_LINE_MAX_BYTES + 1] = "";
    size_t used = 0;
    for (int i = 1; i < invocation->operand_count; i++) {
        used += (size_t)snprintf(line + used, sizeof(line) - used, "%s%s", i > 1 ? " " : "", invocation->operands[i]);
        if (used >= sizeof(line))
            return output_fail(EXIT_FAILED, "the text is too long; the limit is %d bytes", LOGS_CONSOLE_LINE_MAX_BYTES);
    }
    call_t call = call_post("/v1/console");
    call_set_text(&call, "server", invocation->operands[0]);
    call_set_text(&call, "text", line);
    return call_send(invocation, &call, NULL);
}

const command_t command_console = {
    .name = "console",
    .synopsis = "SERVER TEXT...",
    .summary = "type a line on a server's console",
    .details = "Writes one line to the server's standard input; 'paddock logs' shows what it answers.\n"
               "SERVER is an id or FLEET/INDEX. Put -- before text that has a word starting with a dash.",
    .min_operands = 2,
    .max_operands = INT_MAX,
    .run = console,
};
