#include "os/spawn.h"

#include <endian.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "base/list.h"
#include "os/files.h"
#include "os/random.h"
#include "os/spawn_child.h"

#define DEFAULT_IN_FLIGHT 8
#define IN_FLIGHT_WHILE_GIVING_WAY 2
#define DEFAULT_PATIENCE_MS 20
#define DEFAULT_SPACING_US 3000 /* on one core: about three times what the start of the smallest program costs */
#define TOKEN_BIT (UINT64_C(1) << 63)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define SHORTEST_PAUSE_NS INT64_C(200000)
#define FAREWELL_NS (500 * NS_PER_MS)

/* One allocation: this, then the copies that the child's plan points to, then the child's stack. */
typedef struct {
    list_t node;
    int64_t started_ns;
    spawn_child_t child;
} attempt_t;

struct spawner {
    list_t pending; /* oldest first */
    list_t failed;  /* until spawn_take_failure */
    int timer;
    unsigned in_flight;
    int64_t patience_ns, spacing_ns;
    int64_t last_start_ns, gives_way_until_ns;
    uint64_t open_files, hard_open_files;
    uid_t uid;
    bool mends_log_mode, resets_oom_score;
};

spawn_claim_t spawn_claim_new(void)
{
    uint64_t token = random_u64() | TOKEN_BIT;
    return (spawn_claim_t){.word = token, .born_ns = (int64_t)token};
}

pid_t spawn_claim_settle(spawn_claim_t *claim)
{
    uint64_t word = __atomic_load_n(&claim->word, __ATOMIC_ACQUIRE);
    while (word & TOKEN_BIT) {
        if (__atomic_compare_exchange_n(&claim->word, &word, 0, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return 0;
    }
    return word <= INT32_MAX ? (pid_t)word : 0;
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static bool is_shielded_from_oom_killer(void)
{
    char score[16];
    return files_read_start("/proc/self/oom_score_adj", score, sizeof score) > 0 && score[0] == '-';
}

static bool umask_narrows_logs(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return (mask & (S_IRUSR | S_IWUSR | S_IRGRP)) != 0;
}

static int count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

spawner_t *spawner_new(const spawner_options_t *options, problem_t *problem)
{
    const spawner_options_t chosen = options ? *options : (spawner_options_t){0};
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    spawner_t *spawner = malloc(sizeof *spawner);
    int timer = spawner ? timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC) : -1;
    if (timer < 0) {
        problem_from_errno(problem, "cannot prepare to start servers");
        free(spawner);
        return NULL;
    }
    *spawner = (spawner_t){
        .timer = timer,
        .in_flight = chosen.in_flight > 0 ? chosen.in_flight : DEFAULT_IN_FLIGHT,
        .patience_ns = (chosen.patience_ms > 0 ? chosen.patience_ms : DEFAULT_PATIENCE_MS) * NS_PER_MS,
        .spacing_ns = (chosen.spacing_us > 0 ? chosen.spacing_us : DEFAULT_SPACING_US / count_cores()) * INT64_C(1000),
        .open_files = chosen.open_files < limit.rlim_max ? chosen.open_files : limit.rlim_max,
        .hard_open_files = limit.rlim_max,
        .uid = geteuid(),
        .mends_log_mode = umask_narrows_logs(),
        .resets_oom_score = is_shielded_from_oom_killer(),
    };
    list_init(&spawner->pending);
    list_init(&spawner->failed);
    return spawner;
}

static attempt_t *attempt_of(list_t *node)
{
    return container_of(node, attempt_t, node);
}

static void discard(attempt_t *attempt)
{
    list_remove(&attempt->node);
    free(attempt);
}

/* Takes the launches that have ended off the pending list, and returns how many are left. */
static unsigned settle(spawner_t *spawner)
{
    unsigned left = 0;
    list_for_each_safe (node, &spawner->pending) {
        spawn_state_t state = spawn_child_state(&attempt_of(node)->child);
        if (state == SPAWN_PENDING) {
            left++;
        } else if (state == SPAWN_EXECUTED) {
            discard(attempt_of(node));
        } else {
            list_remove(node);
            list_append(&spawner->failed, node);
        }
    }
    return left;
}

void spawner_free(spawner_t *spawner)
{
    if (!spawner)
        return;
    const struct timespec pause = {.tv_nsec = SHORTEST_PAUSE_NS};
    int64_t deadline = now_ns() + FAREWELL_NS;
    while (settle(spawner) > 0 && now_ns() < deadline)
        nanosleep(&pause, NULL);
    list_for_each_safe (node, &spawner->failed)
        free(attempt_of(node));
    close(spawner->timer);
    free(spawner);
}

static void wake_after(const spawner_t *spawner, int64_t pause_ns)
{
    const struct itimerspec setting = {.it_value = {pause_ns / NS_PER_SECOND, pause_ns % NS_PER_SECOND}};
    timerfd_settime(spawner->timer, 0, &setting, NULL);
}

/* No descriptor reports an exec without a pipe for each child, so we look again, the later the longer it has taken. */
static void look_again(const spawner_t *spawner, int64_t waited_ns)
{
    int64_t pause = waited_ns / 2 < spawner->patience_ns ? waited_ns / 2 : spawner->patience_ns;
    wake_after(spawner, pause > SHORTEST_PAUSE_NS ? pause : SHORTEST_PAUSE_NS);
}

void spawner_give_way(spawner_t *spawner, int for_ms)
{
    spawner->gives_way_until_ns = now_ns() + for_ms * NS_PER_MS;
}

bool spawner_has_room(spawner_t *spawner)
{
    const int64_t now = now_ns(), turn = spawner->last_start_ns + spawner->spacing_ns;
    const bool gives_way = now < spawner->gives_way_until_ns;
    if (gives_way && now < turn) {
        wake_after(spawner, (turn < spawner->gives_way_until_ns ? turn : spawner->gives_way_until_ns) - now);
        return false;
    }
    unsigned pending = settle(spawner), most = spawner->in_flight;
    if (gives_way && most > IN_FLIGHT_WHILE_GIVING_WAY)
        most = IN_FLIGHT_WHILE_GIVING_WAY;
    if (pending < most && pending < SPAWN_PENDING_MAX)
        return true;
    int64_t youngest_age = 0;
    unsigned at_work = 0;
    list_for_each (node, &spawner->pending) {
        youngest_age = now - attempt_of(node)->started_ns;
        at_work += youngest_age < spawner->patience_ns;
    }
    if (at_work < most && pending < SPAWN_PENDING_MAX)
        return true;
    look_again(spawner, youngest_age);
    return false;
}

int spawner_descriptor(const spawner_t *spawner)
{
    return spawner->timer;
}

void spawner_tend(spawner_t *spawner)
{
    uint64_t expiries = 0;
    if (read(spawner->timer, &expiries, sizeof expiries) > 0)
        settle(spawner);
}

/* Hands out aligned room from `base`. Without a base it only measures. */
typedef struct {
    char *base;
    size_t used;
} arena_t;

static void *reserve(arena_t *arena, size_t size)
{
    const size_t alignment = alignof(max_align_t);
    void *room = arena->base ? arena->base + arena->used : NULL;
    arena->used += (size + alignment - 1) / alignment * alignment;
    return room;
}

static void *copy_bytes(arena_t *arena, const void *source, size_t size)
{
    void *room = source ? reserve(arena, size) : NULL;
    return room ? memcpy(room, source, size) : NULL;
}

static const char *copy_text(arena_t *arena, const char *text)
{
    return text ? copy_bytes(arena, text, strlen(text) + 1) : NULL;
}

static const char *const *copy_texts(arena_t *arena, const char *const *texts)
{
    size_t count = 0;
    while (texts && texts[count])
        count++;
    const char **copies = reserve(arena, (count + 1) * sizeof *copies);
    for (size_t i = 0; i <= count; i++) {
        const char *copy = i < count ? copy_text(arena, texts[i]) : NULL;
        if (copies)
            copies[i] = copy;
    }
    return copies;
}

static spawn_plan_t copy_plan(arena_t *arena, const spawn_plan_t *plan)
{
    const char *const program_alone[] = {plan->program, NULL};
    spawn_plan_t copy = *plan;
    copy.program = copy_text(arena, plan->program);
    copy.arguments = copy_texts(arena, plan->arguments ? plan->arguments : program_alone);
    copy.environment = copy_texts(arena, plan->environment);
    copy.workdir = copy_text(arena, plan->workdir);
    copy.log_path = copy_text(arena, plan->log_path);
    copy.stdin_path = copy_text(arena, plan->stdin_path);
    copy.cell_path = copy_text(arena, plan->cell_path);
    copy.cgroup_procs_path = copy_text(arena, plan->cgroup_procs_path);
    copy.affinity = copy_bytes(arena, plan->affinity, sizeof *plan->affinity);
    copy.user = copy_bytes(arena, plan->user, sizeof *plan->user);
    return copy;
}

static struct posix_acl_xattr_entry acl_entry(uint16_t tag, uint16_t permissions, uint32_t id)
{
    return (struct posix_acl_xattr_entry){htole16(tag), htole16(permissions), htole32(id)};
}

/* Games and scripts often open /dev/stdout, which the kernel checks as it would an open of the log itself. */
static spawn_log_acl_t log_acl_for(const spawner_t *spawner, const user_t *user)
{
    if (!user || user->uid == spawner->uid)
        return (spawn_log_acl_t){0};
    const uint16_t both = ACL_READ | ACL_WRITE;
    return (spawn_log_acl_t){{htole32(POSIX_ACL_XATTR_VERSION)},
                             {acl_entry(ACL_USER_OBJ, both, 0), acl_entry(ACL_USER, both, user->uid),
                              acl_entry(ACL_GROUP_OBJ, ACL_READ, 0), acl_entry(ACL_MASK, both, 0),
                              acl_entry(ACL_OTHER, 0, 0)}};
}

static attempt_t *attempt_new(const spawner_t *spawner, const spawn_plan_t *plan)
{
    arena_t measure = {0};
    reserve(&measure, sizeof(attempt_t));
    copy_plan(&measure, plan);
    size_t size = measure.used + SPAWN_CHILD_STACK_BYTES;
    attempt_t *attempt = malloc(size);
    if (!attempt)
        return NULL;

    arena_t arena = {.base = (char *)attempt};
    reserve(&arena, sizeof *attempt);
    attempt->started_ns = now_ns();
    attempt->child = (spawn_child_t){
        .plan = copy_plan(&arena, plan),
        .open_files = {plan->open_files ? plan->open_files : spawner->open_files,
                       plan->open_files ? plan->open_files : spawner->hard_open_files},
        /* An ordinary user may name itself, though it may not set its groups. */
        .switches_ids = plan->user && (plan->user->uid != spawner->uid || spawner->uid == 0),
        .log_acl = log_acl_for(spawner, plan->user),
        .mends_log_mode = spawner->mends_log_mode,
        .resets_oom_score = spawner->resets_oom_score,
        .stack_top = arena.base + size,
    };
    return attempt;
}

static attempt_t *find_in(list_t *attempts, pid_t pid)
{
    list_for_each (node, attempts) {
        if (attempt_of(node)->child.pid == pid)
            return attempt_of(node);
    }
    return NULL;
}

static attempt_t *find(spawner_t *spawner, pid_t pid)
{
    attempt_t *attempt = find_in(&spawner->pending, pid);
    return attempt ? attempt : find_in(&spawner->failed, pid);
}

pid_t spawn_start(spawner_t *spawner, const spawn_plan_t *launch, int *pidfd, problem_t *problem)
{
    if (settle(spawner) >= SPAWN_PENDING_MAX) {
        problem_set(problem, "cannot start %s: %d earlier launches are stuck before their exec; is a disk hanging?",
                    launch->program, SPAWN_PENDING_MAX);
        return -EAGAIN;
    }
    attempt_t *attempt = attempt_new(spawner, launch);
    int result = attempt ? spawn_child_start(&attempt->child) : -ENOMEM;
    if (result < 0) {
        free(attempt);
        errno = -result;
        if (errno == EAGAIN)
            return problem_from_errno(problem,
                                      "cannot make a process for %s, because a limit on processes is reached "
                                      "(TasksMax=, LimitNPROC= or kernel.pid_max)",
                                      launch->program);
        return problem_from_errno(problem, "cannot make a process for %s", launch->program);
    }
    attempt_t *namesake = find(spawner, attempt->child.pid); /* a failure that nobody took */
    if (namesake)
        discard(namesake);
    list_append(&spawner->pending, &attempt->node);
    spawner->last_start_ns = attempt->started_ns;
    *pidfd = attempt->child.pidfd;
    return attempt->child.pid;
}

spawn_state_t spawn_state(spawner_t *spawner, pid_t pid)
{
    const attempt_t *attempt = find(spawner, pid);
    return attempt ? spawn_child_state(&attempt->child) : SPAWN_EXECUTED;
}

bool spawn_take_failure(spawner_t *spawner, pid_t pid, problem_t *cause)
{
    attempt_t *attempt = find(spawner, pid);
    if (!attempt)
        return false;
    bool has_failed = spawn_child_has_failed(&attempt->child);
    if (has_failed)
        spawn_child_explain(&attempt->child, cause);
    discard(attempt);
    return has_failed;
}
