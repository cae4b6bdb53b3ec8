#include "cli/usage.h"

#include <signal.h>

#include "os/cgroups.h"
#include "os/process.h"

usage_t usage_read(const paddock_board_host_t *host, const paddock_board_server_t *server)
{
    usage_t usage = {0};
    cgroup_usage_t group;
    bool has_group = host->cgroup[0] && cgroups_usage(host->cgroup, server->id, &group) == 0;
    if (has_group && group.has_memory)
        return (usage_t){true, group.cpu_ms, group.memory_bytes};
    process_info_t process;
    if (server->pid > 0 && process_inspect(server->pid, &process) == 0)
        usage = (usage_t){true, has_group ? group.cpu_ms : process.cpu_ms, process.resident_bytes};
    return usage;
}

bool usage_process_lives(pid_t pid)
{
    process_info_t process;
    if (pid <= 0)
        return false;
    if (process_inspect(pid, &process) == 0)
        return !process.is_zombie;
    return kill(pid, 0) == 0 || errno != ESRCH;
}
