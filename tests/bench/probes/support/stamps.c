#include "stamps.h"

#include "probe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

stamps_t *stamps_open(const char *path)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    probe_require(fd >= 0, "open the stamps");
    probe_require(lseek(fd, 0, SEEK_END) > 0 || ftruncate(fd, sizeof(stamps_t)) == 0, "size the stamps");
    stamps_t *stamps = mmap(NULL, sizeof *stamps, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    probe_require(stamps != MAP_FAILED, "map the stamps");
    close(fd);
    return stamps;
}

void stamps_note_start(stamps_t *stamps)
{
    const int64_t now_ns = probe_now_ns();
    const int64_t number = stamps->started++;
    if (number < STAMPS_MAX_STARTS) {
        stamps->starts[number].pid = getpid();
        stamps->starts[number].at_ns = now_ns;
    }
}

const stamp_t *stamps_await_start(const stamps_t *stamps, long number)
{
    if (number >= STAMPS_MAX_STARTS)
        probe_fail("the stamps hold only %d starts", STAMPS_MAX_STARTS);
    for (const int64_t since_ns = probe_now_ns(); !stamps->starts[number].at_ns;)
        probe_await(since_ns, 2000, "a game to start");
    return &stamps->starts[number];
}
