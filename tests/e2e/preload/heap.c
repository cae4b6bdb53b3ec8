/* Preloaded into the supervisor: counts its heap, and fails allocations on command. See support/heap.py. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    _Atomic int64_t parent;     /* the test; other programs that inherit the preload are left alone */
    _Atomic int64_t live_bytes; /* since the last exec */
    _Atomic int64_t to_grant, to_refuse, refused;
} control_t;

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void libc_free(void *block) __asm__("__libc_free");

static control_t unused, *control = &unused;

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("HEAP_CONTROL");
    const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    control_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (shared != MAP_FAILED && shared->parent == getppid()) {
        shared->live_bytes = unused.live_bytes;
        control = shared;
    }
}

static bool refuses(void)
{
    if (control->to_refuse <= 0 || control->to_grant-- > 0)
        return false;
    control->to_refuse--;
    control->refused++;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    control->live_bytes += (int64_t)malloc_usable_size(block);
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */
void *malloc(size_t size)
{
    return refuses() ? NULL : counted(libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return refuses() ? NULL : counted(libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    if (size && refuses())
        return NULL;
    const size_t before = malloc_usable_size(block);
    void *moved = libc_realloc(block, size);
    if (moved || !size)
        control->live_bytes -= (int64_t)before;
    return counted(moved);
}

void free(void *block)
{
    control->live_bytes -= (int64_t)malloc_usable_size(block);
    libc_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
