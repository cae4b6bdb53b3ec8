/* libpaddock.so.1: paddock.h as exported functions, for languages that cannot include a C header. */
#define PADDOCK_API __attribute__((visibility("default")))
#include "paddock.h"

/* A binding never learns the size of a handle, so a later release can change it. `new` returns a handle that is not
 * open yet, or NULL without memory. `free` closes it if need be, and accepts NULL. */
PADDOCK_API paddock_t *paddock_new(void);
PADDOCK_API void paddock_free(paddock_t *pd);
PADDOCK_API paddock_board_t *paddock_board_new(void);
PADDOCK_API void paddock_board_free(paddock_board_t *board);

paddock_t *paddock_new(void)
{
    return calloc(1, sizeof(paddock_t));
}

void paddock_free(paddock_t *pd)
{
    paddock_close(pd);
    free(pd);
}

paddock_board_t *paddock_board_new(void)
{
    return calloc(1, sizeof(paddock_board_t));
}

void paddock_board_free(paddock_board_t *board)
{
    paddock_board_close(board);
    free(board);
}
