/* The child's side of a launch. It runs in the supervisor's memory while the supervisor carries on, so it calls
 * nothing in libc, and keeps its constants static so that the compiler has no reason to call memset. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "base/text.h"
#include "os/raw_syscall.h"
#include "os/spawn_child.h"

/* Where both exist, the plain calls take 16-bit ids. */
#ifdef SYS_setresuid32
#define ID_SYSCALL(name) SYS_##name##32
#else
#define ID_SYSCALL(name) SYS_##name
#endif

#define LOG_MODE 0640
#define FIFO_MODE 0600
#define LAST_DESCRIPTOR (~0U)
#define KERNEL_SIGSET_BYTES (NSIG / 8)
#define FAILURE_STATUS 127

/* As an empty signal set, as the default action for a signal, and as no capabilities. */
static const uint64_t zeros[8];

UNINSTRUMENTED static long open_file(const char *path, int flags)
{
    return raw_syscall(SYS_openat, AT_FDCWD, path, flags | O_NOCTTY | O_LARGEFILE, LOG_MODE);
}

UNINSTRUMENTED static long write_zero_and_close(long descriptor)
{
    if (descriptor < 0)
        return descriptor;
    long result = raw_syscall(SYS_write, descriptor, "0", 1);
    raw_syscall(SYS_close, descriptor);
    return result;
}

UNINSTRUMENTED static long make_claim(const spawn_child_t *child)
{
    spawn_claim_t *claim = child->plan.claim;
    if (!claim)
        return 0;
    long now[2];
    now[0] = now[1] = 0;
    long result = raw_syscall(SYS_clock_gettime, CLOCK_BOOTTIME, now);
    if (result < 0)
        return result;
    int64_t born_ns = (int64_t)now[0] * 1000000000 + now[1];
    uint64_t token = child->plan.token;
    bool claimed = __sync_bool_compare_and_swap(&claim->born_ns, (int64_t)token, born_ns) &&
                   __sync_bool_compare_and_swap(&claim->word, token, (uint64_t)child->pid);
    return claimed ? 0 : -ECANCELED;
}

/* Unsharing copies only the descriptors below the range. Afterwards each open takes the lowest free number, which
 * puts stdin, the output and the cell in their places by the order of the steps alone. */
UNINSTRUMENTED static long drop_descriptors(const spawn_child_t *child)
{
    int output = child->plan.output_descriptor;
    long result = raw_syscall(SYS_close_range, output > 0 ? output + 1 : 0, LAST_DESCRIPTOR, CLOSE_RANGE_UNSHARE);
    if (result < 0 || output <= 0)
        return result;
    if (output != STDOUT_FILENO)
        result = raw_syscall(SYS_dup3, output, STDOUT_FILENO);
    raw_syscall(SYS_close, STDIN_FILENO);
    return result < 0 ? result : raw_syscall(SYS_close_range, STDERR_FILENO, LAST_DESCRIPTOR);
}

/* Every signal has been blocked since before the clone, so none of the supervisor's handlers has run here. */
UNINSTRUMENTED static long start_session(const spawn_child_t *child)
{
    (void)child;
    long result = raw_syscall(SYS_setsid);
    if (result >= 0)
        result = raw_syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
    if (result < 0)
        return result;
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        raw_syscall(SYS_rt_sigaction, signal_number, zeros, NULL, KERNEL_SIGSET_BYTES);
    return raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, KERNEL_SIGSET_BYTES);
}

/* The game is a writer of its own FIFO, so it never reads an end of file. */
UNINSTRUMENTED static long open_stdin(const spawn_child_t *child)
{
    const char *path = child->plan.stdin_path;
    if (!path)
        return open_file("/dev/null", O_RDONLY);
    long result = raw_syscall(SYS_mknodat, AT_FDCWD, path, S_IFIFO | FIFO_MODE);
    return result < 0 && result != -EEXIST ? result : open_file(path, O_RDWR | O_NOFOLLOW);
}

UNINSTRUMENTED static long open_log(const spawn_child_t *child)
{
    if (!child->plan.log_path)
        return open_file("/dev/null", O_WRONLY);
    const int access = child->plan.log_is_readable ? O_RDWR : O_WRONLY;
    long log = open_file(child->plan.log_path, access | O_APPEND | O_CREAT | O_NOFOLLOW);
    if (log >= 0 && child->mends_log_mode)
        raw_syscall(SYS_fchmod, log, LOG_MODE);
    if (log >= 0 && child->log_acl.header.a_version) /* without ACLs, the game has only its descriptors */
        raw_syscall(SYS_fsetxattr, log, "system.posix_acl_access", &child->log_acl, sizeof child->log_acl, 0);
    return log;
}

UNINSTRUMENTED static long open_output(const spawn_child_t *child)
{
    long result = child->plan.output_descriptor > 0 ? 0 : open_log(child);
    return result < 0 ? result : raw_syscall(SYS_dup3, STDOUT_FILENO, STDERR_FILENO);
}

UNINSTRUMENTED static long reset_oom_score(const spawn_child_t *child)
{
    static const char path[] = "/proc/self/oom_score_adj";
    if (!child->resets_oom_score)
        return 0;
    long descriptor = open_file(path, O_WRONLY);
    if (descriptor == -EACCES) {
        /* Once any child has changed user, the kernel marks our memory as not dumpable and gives these files to root.
         * That takes CAP_SETUID, which also lets us open this one in root's name. */
        long own = raw_syscall(ID_SYSCALL(setfsuid), 0);
        descriptor = open_file(path, O_WRONLY);
        raw_syscall(ID_SYSCALL(setfsuid), own);
    }
    return write_zero_and_close(descriptor);
}

UNINSTRUMENTED static long join_cgroup(const spawn_child_t *child)
{
    const char *path = child->plan.cgroup_procs_path;
    return path ? write_zero_and_close(open_file(path, O_WRONLY)) : 0;
}

UNINSTRUMENTED static long open_cell(const spawn_child_t *child)
{
    _Static_assert(SPAWN_CELL_DESCRIPTOR == STDERR_FILENO + 1, "the cell takes the lowest free descriptor");
    return child->plan.cell_path ? open_file(child->plan.cell_path, O_RDWR) : 0;
}

UNINSTRUMENTED static long set_affinity(const spawn_child_t *child)
{
    return child->plan.affinity ? raw_syscall(SYS_sched_setaffinity, 0, sizeof(cpu_set_t), child->plan.affinity) : 0;
}

UNINSTRUMENTED static long set_nice(const spawn_child_t *child)
{
    return child->plan.has_nice ? raw_syscall(SYS_setpriority, PRIO_PROCESS, 0, child->plan.nice) : 0;
}

UNINSTRUMENTED static long limit_open_files(const spawn_child_t *child)
{
    return child->open_files[0] ? raw_syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, child->open_files) : 0;
}

UNINSTRUMENTED static long become_user(const spawn_child_t *child)
{
    if (!child->switches_ids)
        return 0;
    const user_t *user = child->plan.user;
    long result = raw_syscall(ID_SYSCALL(setgroups), user->group_count, user->groups);
    if (result >= 0)
        result = raw_syscall(ID_SYSCALL(setresgid), user->gid, user->gid, user->gid);
    return result < 0 ? result : raw_syscall(ID_SYSCALL(setresuid), user->uid, user->uid, user->uid);
}

/* Capabilities survive a change between two ordinary users. Emptying the other sets empties the ambient one. */
UNINSTRUMENTED static long drop_privileges(const spawn_child_t *child)
{
    static const struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    if (!child->plan.user)
        return raw_syscall(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL);
    long result = raw_syscall(SYS_capset, &header, zeros);
    return result < 0 ? result : raw_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
}

UNINSTRUMENTED static long enter_workdir(const spawn_child_t *child)
{
    return child->plan.workdir ? raw_syscall(SYS_chdir, child->plan.workdir) : 0;
}

UNINSTRUMENTED static long execute(const spawn_child_t *child)
{
    return raw_syscall(SYS_execve, child->plan.program, child->plan.arguments, child->plan.environment);
}

static long (*const steps[])(const spawn_child_t *child) = {
    [STEP_CLAIM] = make_claim,
    [STEP_DESCRIPTORS] = drop_descriptors,
    [STEP_SESSION] = start_session,
    [STEP_STDIN] = open_stdin,
    [STEP_OUTPUT] = open_output,
    [STEP_OOM_SCORE] = reset_oom_score,
    [STEP_CGROUP] = join_cgroup,
    [STEP_CELL] = open_cell,
    [STEP_AFFINITY] = set_affinity,
    [STEP_NICE] = set_nice,
    [STEP_OPEN_FILES] = limit_open_files,
    [STEP_USER] = become_user,
    [STEP_PRIVILEGES] = drop_privileges,
    [STEP_WORKDIR] = enter_workdir,
    [STEP_EXECUTE] = execute,
};

UNINSTRUMENTED int spawn_child_main(void *argument)
{
    spawn_child_t *child = argument;
    child->pid = (int)raw_syscall(SYS_getpid);
    child->presence = CHILD_RUNNING;
    if (child->resets_oom_score) /* the spawner is waiting for the pid: see clone_from_thread */
        raw_syscall(SYS_futex, &child->presence, FUTEX_WAKE, 1);

    long result = 0;
    for (size_t step = 0; step < COUNT_OF(steps) && result >= 0; step++) {
        child->step = (int)step;
        result = steps[step](child);
    }
    child->error = (int)-result;
    return FAILURE_STATUS;
}
