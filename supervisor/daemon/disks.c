/* Games write their own logs and saves, and lose them in silence on a full disk. So the supervisor says it. */
#include "daemon/parts.h"

#include <sys/statvfs.h>

enum {
    LOOK_EVERY_MS = 1000,
    FULL_BYTES = 256 << 10, /* file systems refuse writes before their last block is gone */
    ROOM_BYTES = 1 << 20,   /* more, so that a disk at the brink is not news every second */
};

static void look_at(daemon_t *daemon, const char *key, const char *path, const char *loss, bool *was_full)
{
    struct statvfs disk;
    if (statvfs(path, &disk) < 0 || !disk.f_blocks)
        return;
    const bool lacks_inodes = disk.f_files && !disk.f_favail;
    const bool is_full =
        lacks_inodes || (uint64_t)disk.f_bavail * disk.f_frsize < (*was_full ? ROOM_BYTES : FULL_BYTES);
    if (is_full && !*was_full)
        announce_host(daemon, "disk_full", true, "the disk of %s (%s) is full%s, so %s", key, path,
                      lacks_inodes ? " (no inode is left)" : "", loss);
    if (!is_full && *was_full)
        announce_host(daemon, "disk_has_room", false, "the disk of %s (%s) has room again", key, path);
    *was_full = is_full;
}

void disks_look(daemon_t *daemon, int64_t now_ms)
{
    if (now_ms < daemon->disks.next_look_ms)
        return;
    daemon->disks.next_look_ms = now_ms + LOOK_EVERY_MS;
    look_at(daemon, "host.log_dir", daemon->host.log_dir, "games' output may be lost", &daemon->disks.logs_are_full);
    char data_dir[PATH_MAX];
    problem_t ignored;
    if (path_of_data_dir(daemon->config->config, data_dir, &ignored) == 0)
        look_at(daemon, "host.data_dir", data_dir, "games may be unable to save", &daemon->disks.data_is_full);
}
