/* Notices a program whose file has been written only in part. */
#pragma once

#include <stdbool.h>

/* Whether it is an ELF file of this machine's kind that ends before its last segment does. The kernel runs such a file,
 * and it dies of SIGSEGV or SIGBUS. */
bool program_is_cut_short(const char *path);
