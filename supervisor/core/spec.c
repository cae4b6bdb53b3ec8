#include "core/spec.h"

#include <string.h>

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static bool same_texts(char *const *a, char *const *b)
{
    if (!a || !b)
        return a == b;
    for (; *a && same_text(*a, *b); a++, b++)
        ;
    return !*a && !*b;
}

static bool same_ports(const fleet_spec_t *a, const fleet_spec_t *b)
{
    if (a->port_count != b->port_count || a->fixed_ports != b->fixed_ports || a->port_step != b->port_step)
        return false;
    for (uint32_t i = 0; i < a->port_count; i++)
        if (!same_text(a->ports[i].name, b->ports[i].name) || a->ports[i].first != b->ports[i].first)
            return false;
    return true;
}

static bool same_counters(const fleet_spec_t *a, const fleet_spec_t *b)
{
    if (a->counter_count != b->counter_count)
        return false;
    for (uint32_t i = 0; i < a->counter_count; i++)
        if (!same_text(a->counters[i].name, b->counters[i].name) || a->counters[i].capacity != b->counters[i].capacity)
            return false;
    return true;
}

static bool same_resources(const resource_spec_t *a, const resource_spec_t *b)
{
    return same_text(a->user, b->user) && a->memory_bytes == b->memory_bytes && a->cpu_percent == b->cpu_percent &&
           a->pin_cores == b->pin_cores && memcmp(a->pin_set, b->pin_set, sizeof a->pin_set) == 0 &&
           a->nice == b->nice && a->open_files == b->open_files;
}

bool spec_same_revision(const fleet_spec_t *a, const fleet_spec_t *b)
{
    return same_text(a->version, b->version) && same_text(a->program, b->program) &&
           same_texts(a->command, b->command) && same_texts(a->env, b->env) && same_text(a->workdir, b->workdir) &&
           a->sdk == b->sdk && a->slots == b->slots && same_ports(a, b) && same_counters(a, b) &&
           a->persistent == b->persistent && a->uses_data_dir == b->uses_data_dir &&
           a->log_to_journal == b->log_to_journal && same_resources(&a->resources, &b->resources);
}
