/* Reaps and kills what dead servers leave behind.
 *
 * A server is a subreaper, so its descendants stay below it while it lives. When it dies they become our children,
 * or init's if it was adopted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/problem.h"

/* Is this the pid (and so the session) of a live server, or of another child whose status the caller will collect?
 * Asked once for each child or process, so it should be a quick look-up. */
typedef bool sweep_is_known_t(void *context, pid_t pid);

typedef struct {
    const char *id;
    pid_t session;    /* its pid; 0 if it died at an unknown time, since the number may be a stranger's by now */
    bool was_adopted; /* not our child: finding its orphans takes a look at every process */
} dead_server_t;

typedef struct sweeper sweeper_t;

/* Makes this process a subreaper. Call it after adoption and before the first launch: children that are not known by
 * then may be strangers, or what a server left just before an upgrade. In their presence (and as pid 1) a child is
 * killed only if its session or its environment ties it to a dead server. */
sweeper_t *sweeper_new(sweep_is_known_t *is_known, void *context, problem_t *problem);
void sweeper_free(sweeper_t *sweeper);

/* Two supervisors may give a server the same id. So each puts a setting of its own, which starts with SWEEP_MARK, in
 * its games' environment, and a process that has another is never taken for a stray. `setting` is borrowed. */
#define SWEEP_MARK "PADDOCK_SUPERVISOR="
void sweeper_set_mark(sweeper_t *sweeper, const char *setting);

/* Reaps exited children that are not known, up to the first one that is. Call it soon after SIGCHLD and
 * after collecting servers: it walks every child. Returns how many it reaped. */
int sweep_reap(sweeper_t *sweeper);

/* Sends SIGKILL to strays, and returns how many it found alive, or -errno. Repeat it after a pause until it returns 0:
 * their children surface as they die. One in uninterruptible sleep is counted every time, so set a deadline. */
int sweep_strays(sweeper_t *sweeper, const dead_server_t *dead, size_t dead_count);
