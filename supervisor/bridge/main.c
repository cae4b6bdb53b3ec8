#include "bridge/bridge.h"

#include "base/text.h"

#include <stdarg.h>
#include <unistd.h>

static const char usage[] = "Usage: paddock-bridge sdk=agones|gsdk|none [NAME=VALUE ...] -- PROGRAM [ARGUMENT ...]\n"
                            "\n"
                            "Runs a game that was built for Agones, for PlayFab or with no SDK under Paddock.\n"
                            "The supervisor starts it, for a fleet whose `sdk`, `ready`, `health` or `tty` needs it.\n";

const char *settings_option(const settings_t *settings, const char *name, size_t index)
{
    const size_t length = strlen(name);
    for (char **option = settings->options; *option; option++)
        if (strncmp(*option, name, length) == 0 && (*option)[length] == '=' && index-- == 0)
            return *option + length + 1;
    return NULL;
}

int64_t settings_number(const settings_t *settings, const char *name, int64_t otherwise)
{
    const char *text = settings_option(settings, name, 0);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

void bridge_say(const char *format, ...)
{
    char message[1024], line[BRIDGE_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_make_printable(line, sizeof line, message, strlen(message), "");
    dprintf(STDERR_FILENO, BRIDGE_PREFIX "%s\n", line);
}

static const dialect_t *find_dialect(const char *name)
{
    static const dialect_t *const dialects[] = {&dialect_agones, &dialect_gsdk, &dialect_none};
    for (size_t i = 0; name && i < COUNT_OF(dialects); i++)
        if (strcmp(dialects[i]->name, name) == 0)
            return dialects[i];
    return NULL;
}

/* Copies, because the keeper writes its title over the arguments. */
static char **copy_options(char **first, size_t count)
{
    char **options = calloc(count + 1, sizeof *options);
    for (size_t i = 0; options && i < count; i++)
        options[i] = strdup(first[i]);
    return options;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        return fputs(usage, stdout) < 0;
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("paddock-bridge " PADDOCK_RELEASE) < 0;
    int dashes = 1;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    static settings_t settings;
    settings.options = dashes + 1 < argc ? copy_options(argv + 1, (size_t)dashes - 1) : NULL;
    settings.dialect = settings.options ? find_dialect(settings_option(&settings, "sdk", 0)) : NULL;
    if (!settings.dialect) {
        fputs(usage, stderr);
        return 2;
    }
    return launcher_run(&settings, argv + dashes + 1, argv);
}
