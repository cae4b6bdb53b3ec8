/* Finds, makes and removes the ledger. An object is always linked before it exists, so that no crash can lose one. */
#include "daemon/parts.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

static int read_link(const char *directory, const char *link, object_name_t *name, problem_t *problem)
{
    char path[PATH_MAX + 32], target[sizeof(object_path_t)];
    snprintf(path, sizeof path, "%s/%s", directory, link);
    const ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0)
        return problem_from_errno(problem, "cannot read %s", path);
    target[length] = '\0';
    if (object_name_from_path(name, target))
        return 0;
    problem_set(problem, "%s does not lead to a shared-memory object", path);
    return -EINVAL;
}

int ledgers_open_linked(const char *directory, const char *link, ledger_t **ledger, problem_t *problem)
{
    object_name_t name;
    const int result = read_link(directory, link, &name, problem);
    return result < 0 ? result : ledger_open(name.text, ledger, problem);
}

void ledgers_remove_spare(daemon_t *daemon)
{
    const char *directory = runtime_dir_path(daemon->dir);
    object_name_t spare, ledger = {""};
    problem_t ignored;
    if (read_link(directory, LEDGER_SPARE_LINK, &spare, &ignored) < 0)
        return;
    read_link(directory, LEDGER_LINK, &ledger, &ignored);
    if (strcmp(spare.text, ledger.text) != 0)
        object_unlink(&spare);
    runtime_dir_remove(daemon->dir, LEDGER_SPARE_LINK);
}

int ledgers_open(daemon_t *daemon, problem_t *problem)
{
    ledgers_remove_spare(daemon);
    const int result = ledgers_open_linked(runtime_dir_path(daemon->dir), LEDGER_LINK, &daemon->ledger, problem);
    return result == -ENOENT ? 0 : result;
}

static int link_spare(daemon_t *daemon, object_name_t *name, problem_t *problem)
{
    if (object_choose_name(name, daemon->prefix, problem) < 0)
        return -1;
    return runtime_dir_replace_link(daemon->dir, LEDGER_SPARE_LINK, object_path(name).text, problem);
}

int ledgers_create(daemon_t *daemon, problem_t *problem)
{
    object_name_t name;
    int result = link_spare(daemon, &name, problem);
    if (result >= 0)
        result = ledger_create(name.text, &daemon->ledger, problem);
    if (result >= 0)
        result = runtime_dir_replace_link(daemon->dir, LEDGER_LINK, object_path(&name).text, problem);
    ledgers_remove_spare(daemon);
    return result;
}

static int copy_object(int source, size_t size, const object_name_t *name, problem_t *problem)
{
    const int copy = object_create(name, size, 0600, problem);
    if (copy < 0)
        return copy;
    const bool whole = sendfile(copy, source, NULL, size) == (ssize_t)size;
    const int result = whole ? 0 : problem_from_errno(problem, "cannot copy the ledger");
    close(copy);
    return result;
}

int ledgers_make_spare_copy(daemon_t *daemon, problem_t *problem)
{
    object_name_t original, spare;
    size_t size;
    if (read_link(runtime_dir_path(daemon->dir), LEDGER_LINK, &original, problem) < 0 ||
        link_spare(daemon, &spare, problem) < 0)
        return -1;
    const int source = object_reopen(&original, &size, problem);
    if (source < 0)
        return source;
    const int result = copy_object(source, size, &spare, problem);
    close(source);
    return result;
}

void ledgers_destroy(daemon_t *daemon)
{
    ledger_destroy(daemon->ledger);
    daemon->ledger = NULL;
    runtime_dir_remove(daemon->dir, LEDGER_LINK);
}
