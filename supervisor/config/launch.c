#include "config/launch.h"

#include "config/loader.h"
#include "config/variables.h"

#include <stdlib.h>
#include <string.h>

/* Everything is laid out twice: first with no memory, to measure it, and then for real. */
typedef struct {
    const variables_t *variables;
    char **pointers;
    char *bytes;
    size_t pointer_count, byte_count;
} layout_t;

static char *next_byte(const layout_t *layout)
{
    return layout->bytes ? layout->bytes + layout->byte_count : NULL;
}

static char **next_pointer(const layout_t *layout)
{
    return layout->pointers ? layout->pointers + layout->pointer_count : NULL;
}

static void add_pointer(layout_t *layout, char *text)
{
    if (layout->pointers)
        layout->pointers[layout->pointer_count] = text;
    layout->pointer_count++;
}

static char *add_expanded(layout_t *layout, const char *text)
{
    char *start = next_byte(layout);
    layout->byte_count += variables_expand(layout->variables, text, start) + 1;
    return start;
}

static char *add_joined(layout_t *layout, const char *left, const char *middle, const char *right)
{
    char *start = next_byte(layout);
    if (start)
        stpcpy(stpcpy(stpcpy(start, left), middle), right);
    layout->byte_count += strlen(left) + strlen(middle) + strlen(right) + 1;
    return start;
}

static bool is_overridden(const char *setting, const fleet_spec_t *fleet, const variables_t *variables)
{
    size_t length = strcspn(setting, "=");
    for (char *const *own = fleet->env; own && *own; own++)
        if (strncmp(*own, setting, length) == 0 && (*own)[length] == '=')
            return true;
    return variables_find(variables, setting, length) != NULL;
}

static void add_bridge_words(layout_t *layout, const fleet_spec_t *fleet, const launch_facts_t *facts)
{
    add_pointer(layout, add_joined(layout, facts->bridge, "", ""));
    add_pointer(layout, add_joined(layout, "sdk", "=", sdk_names[fleet->sdk]));
    if (fleet->sdk == SDK_GSDK) {
        add_pointer(layout, add_joined(layout, "build_id", "=", fleet->build_id));
        add_pointer(layout, add_joined(layout, "host", "=", facts->host ? facts->host : ""));
        add_pointer(layout, add_joined(layout, "region", "=", facts->region ? facts->region : ""));
    }
    for (char *const *option = fleet->bridge_options; option && *option; option++)
        add_pointer(layout, add_expanded(layout, *option));
    add_pointer(layout, add_joined(layout, "--", "", ""));
}

static launch_t lay_out(layout_t *layout, const fleet_spec_t *fleet, const launch_facts_t *facts)
{
    char *const *defaults = facts->defaults;
    launch_t launch;
    launch.program = facts->bridge ? add_joined(layout, facts->bridge, "", "") : add_expanded(layout, fleet->program);
    launch.workdir = add_expanded(layout, fleet->workdir);

    launch.argv = next_pointer(layout);
    if (facts->bridge)
        add_bridge_words(layout, fleet, facts);
    for (char *const *word = fleet->command; *word; word++)
        add_pointer(layout, add_expanded(layout, *word));
    add_pointer(layout, NULL);

    launch.envp = next_pointer(layout);
    for (; defaults && *defaults; defaults++)
        if (!is_overridden(*defaults, fleet, layout->variables))
            add_pointer(layout, add_joined(layout, *defaults, "", ""));
    for (char *const *setting = fleet->env; setting && *setting; setting++)
        add_pointer(layout, add_expanded(layout, *setting));
    for (size_t i = 0; i < layout->variables->count; i++) {
        const variable_t *variable = &layout->variables->items[i];
        add_pointer(layout, add_joined(layout, variable->name, "=", variable_value(variable)));
    }
    add_pointer(layout, NULL);
    return launch;
}

launch_t *launch_build(const fleet_spec_t *fleet, const launch_facts_t *facts)
{
    variables_t variables;
    variables_collect(&variables, fleet, facts);
    layout_t measured = {.variables = &variables};
    lay_out(&measured, fleet, facts);

    launch_t *launch = malloc(sizeof *launch + measured.pointer_count * sizeof(char *) + measured.byte_count);
    if (!launch)
        return NULL;
    char **pointers = (char **)(launch + 1);
    layout_t layout = {&variables, pointers, (char *)(pointers + measured.pointer_count), 0, 0};
    *launch = lay_out(&layout, fleet, facts);
    return launch;
}
