/* The links to boards in the runtime directory. `board` names the one that readers use. A board that is not published
 * yet, or not any more, has a side link `board.OBJECT`, so that no crash leaves an object that nobody knows of. */
#pragma once

#include "base/problem.h"
#include "sdk/paddock.h"
#include "shm/object.h"

/* Before the object is created. */
int board_link_reserve(int directory_fd, const object_name_t *name, problem_t *problem);

/* Turns the side link into `board` in one step; and then sweeps. */
int board_link_publish(int directory_fd, const object_name_t *name, problem_t *problem);

/* Marks each board that has only a side link as moved, and removes it. What one sweep misses, the next finds. */
void board_link_sweep(int directory_fd);

/* Removes the object, and whichever link names it. */
void board_link_remove(int directory_fd, const object_name_t *name);

/* Maps the published board, if it is sound and this user's. The caller unmaps it. */
bool board_link_map_published(int directory_fd, pdk_view_t *view, object_name_t *name);
