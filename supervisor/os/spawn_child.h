/* Private to spawn: the process between clone and exec, and the memory that it shares with the spawner. */
#pragma once

#include <linux/posix_acl_xattr.h>
#include <stdatomic.h>

#include "os/spawn.h"

/* What the child is doing, or was doing when it failed. */
typedef enum {
    STEP_CLAIM,
    STEP_DESCRIPTORS,
    STEP_SESSION,
    STEP_STDIN,
    STEP_OUTPUT,
    STEP_OOM_SCORE,
    STEP_CGROUP,
    STEP_CELL,
    STEP_AFFINITY,
    STEP_NICE,
    STEP_OPEN_FILES,
    STEP_USER,
    STEP_PRIVILEGES,
    STEP_WORKDIR,
    STEP_EXECUTE,
} spawn_step_t;

/* The kernel stores CHILD_GONE when the child executes or dies. From then on its memory can be freed. */
enum {
    CHILD_GONE,
    CHILD_UNBORN,
    CHILD_RUNNING,
};

#define SPAWN_CHILD_STACK_BYTES 16384

typedef struct {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[5];
} spawn_log_acl_t;

typedef struct {
    spawn_plan_t plan;
    spawn_log_acl_t log_acl; /* zeros for a game that runs as our own user */
    uint64_t open_files[2];  /* soft and hard, as prlimit64 takes them; zeros leave the limit alone */
    bool switches_ids;
    bool mends_log_mode; /* the umask would narrow it */
    bool resets_oom_score;
    void *stack_top;

    int pidfd;
    atomic_int pid, presence, step, error;
} spawn_child_t;

/* Returns 0 with `pid` and `pidfd` set, or -errno. */
int spawn_child_start(spawn_child_t *child);

spawn_state_t spawn_child_state(const spawn_child_t *child);

/* For a child that is gone: true if it did not get as far as a successful exec. */
bool spawn_child_has_failed(const spawn_child_t *child);
void spawn_child_explain(const spawn_child_t *child, problem_t *cause);

/* The child's entry point. */
int spawn_child_main(void *argument);
