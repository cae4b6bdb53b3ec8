#include "cli/locate.h"

#include "base/text.h"
#include "cli/output.h"

enum {
    PAUSE_MS = 50
};

int locate_directory(const invocation_t *invocation, char dir[PADDOCK_PATH_SIZE])
{
    const char *chosen = invocation->options[OPTION_DIR];
    if (chosen ? strlen(chosen) >= PADDOCK_PATH_SIZE : paddock_board_directory(dir, PADDOCK_PATH_SIZE) < 0)
        return output_fail(EXIT_USAGE, "the runtime directory's path is over %d bytes long", PADDOCK_PATH_SIZE - 1);
    if (chosen)
        text_copy(dir, PADDOCK_PATH_SIZE, chosen);
    return EXIT_DONE;
}

int locate_board(const invocation_t *invocation, reader_t *reader)
{
    int status = locate_directory(invocation, reader->dir);
    if (status != EXIT_DONE)
        return status;
    int result = paddock_board_open(&reader->board, reader->dir);
    if (result == PADDOCK_ERROR_NO_BOARD)
        return EXIT_NO_SUPERVISOR;
    if (result < 0)
        return output_fail(EXIT_FAILED, "cannot read %s/board: %s", reader->dir,
                           result == PADDOCK_ERROR_SYSTEM ? strerror(errno) : paddock_strerror(result));
    return EXIT_DONE;
}

int locate_and_read(const invocation_t *invocation, int (*use)(const invocation_t *invocation, reader_t *reader))
{
    reader_t reader;
    int status = locate_board(invocation, &reader);
    if (status != EXIT_DONE)
        return status == EXIT_NO_SUPERVISOR ? locate_report_absence(reader.dir) : status;
    status = use(invocation, &reader);
    paddock_board_close(&reader.board);
    return status;
}

bool locate_has_board(const reader_t *reader)
{
    paddock_board_t board;
    int result = paddock_board_open(&board, reader->dir);
    paddock_board_close(&board);
    return result != PADDOCK_ERROR_NO_BOARD;
}

int locate_report_absence(const char *dir)
{
    char link[PADDOCK_PATH_SIZE + sizeof("/board")];
    struct stat ignored;
    snprintf(link, sizeof(link), "%s/board", dir);
    if (lstat(link, &ignored) == 0 && stat(link, &ignored) < 0 && errno == ENOENT)
        return output_fail(EXIT_NO_SUPERVISOR,
                           "no supervisor is running in %s, or its objects were removed from /dev/shm, as a logout "
                           "does without 'loginctl enable-linger'",
                           dir);
    return output_fail(EXIT_NO_SUPERVISOR, "no supervisor is running in %s", dir);
}

void locate_pause(void)
{
    poll(NULL, 0, PAUSE_MS);
}
