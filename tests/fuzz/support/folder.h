/* A temporary folder of the target's own. */
#pragma once

#include <stddef.h>

/* Made when first needed, and removed at exit. */
const char *folder_path(void);

/* Returns the file's path, which lasts until the next call. */
const char *folder_write(const char *name, const void *bytes, size_t size);
