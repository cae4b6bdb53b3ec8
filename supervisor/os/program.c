#include "os/program.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SEGMENTS = 64
};

static bool lacks_a_segment(int fd, uint64_t file_size)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[MAX_SEGMENTS];
    if (pread(fd, &header, sizeof header, 0) != (ssize_t)sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof *segments ||
        header.e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32))
        return false;
    const ssize_t length = pread(fd, segments, sizeof segments, (off_t)header.e_phoff);
    for (size_t i = 0; length > 0 && i < header.e_phnum && i < (size_t)length / sizeof *segments; i++)
        if (segments[i].p_type == PT_LOAD && (uint64_t)segments[i].p_offset + segments[i].p_filesz > file_size)
            return true;
    return false;
}

bool program_is_cut_short(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return false;
    struct stat status;
    const bool is_cut =
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lacks_a_segment(fd, (uint64_t)status.st_size);
    close(fd);
    return is_cut;
}
