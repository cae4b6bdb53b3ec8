/* `paddock check`: reads a configuration as the supervisor would, and starts nothing. */
#include <inttypes.h>

#include "cli/command.h"
#include "cli/output.h"
#include "config/config.h"

static int report_problems(const problem_list_t *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        output_line(stderr, "%s", problems->lines[i].text);
    if (problems->left_out)
        output_line(stderr, "%s: and %zu more problem%s", problems->file, problems->left_out,
                    output_plural(problems->left_out));
    return EXIT_FAILED;
}

static int check(const invocation_t *invocation)
{
    static problem_list_t problems;
    const char *path = invocation->options[OPTION_CONFIG];
    config_t *config = config_load(path, &problems);
    if (!config)
        return report_problems(&problems);
    uint64_t servers = 0;
    for (uint32_t i = 0; i < config->fleet_count; i++)
        servers += config->fleets[i].max;
    output_line(stdout, "%s: ok, %u fleet%s with up to %" PRIu64 " server%s", path, config->fleet_count,
                output_plural(config->fleet_count), servers, output_plural(servers));
    config_release(config);
    return EXIT_DONE;
}

const command_t command_check = {
    .name = "check",
    .synopsis = "-c FILE",
    .summary = "report every problem in a configuration file",
    .details = "Reports every problem in the file as FILE:LINE:COLUMN: what; how to mend it.\n"
               "It starts nothing, and needs no supervisor.",
    .options = TAKES(CONFIG),
    .required = TAKES(CONFIG),
    .run = check,
};
