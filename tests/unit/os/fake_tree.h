/* A temporary folder of small files, which is the working directory while a test runs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

int fake_tree_enter(void **state);
int fake_tree_leave(void **state);

/* Makes the file's folders too. */
__attribute__((format(printf, 2, 3))) void fake_write(const char *text, const char *path_format, ...);

/* The start of a file, valid until the next call. */
const char *fake_read(const char *path);

bool fake_exists(const char *path);
void fake_remove(const char *path);

#define fake_tree_test(test) cmocka_unit_test_setup_teardown(test, fake_tree_enter, fake_tree_leave)
