/* `paddock reload`: asks the supervisor to read its configuration again. */
#include "cli/call.h"
#include "cli/output.h"

static int reload(const invocation_t *invocation)
{
    call_t call = call_post("/v1/reload");
    json_t *answer;
    int status = call_send(invocation, &call, &answer);
    if (status != EXIT_DONE)
        return status;
    if (invocation->options[OPTION_JSON])
        return output_json(answer);
    if (call_print_lines(stdout, answer, "changes") == 0)
        puts("nothing changed");
    json_decref(answer);
    return EXIT_DONE;
}

const command_t command_reload = {
    .name = "reload",
    .synopsis = "[--json]",
    .summary = "apply the configuration file again",
    .details = "Has the supervisor read its file again, and prints what changed. No match ends.\n"
               "A file with a problem changes nothing, and the problems are printed.",
    .options = TAKES(JSON),
    .run = reload,
};
