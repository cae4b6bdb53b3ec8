/* The links to boards in the runtime directory. `board` names the one that readers use. A board that is not published
 * yet, or not any more, has a side link `board.OBJECT`, so that no crash leaves an object that nobody knows of. */
#pragma once

#include "base/problem.h"
#include "sdk/paddock.h"
#include "shm/object.h"

/* Before the object is created. */
int board_link_reserve(int directory_fd, const object_name_t *name, problem_t *problem);

/* Turns the side link into `board` in one step; then marks every other board as moved, and removes it. */
int board_link_publish(int directory_fd, const object_name_t *name, problem_t *problem);

/* Removes the object, and whichever link names it. */
void board_link_remove(int directory_fd, const object_name_t *name);

/* Maps the published board, if it is sound and this user's. The caller unmaps it. */
bool board_link_map_published(int directory_fd, pdk_view_t *view);
