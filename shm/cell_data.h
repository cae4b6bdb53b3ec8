/* What both the game and the supervisor change in a cell: its counters, and its sheet of labels, annotations and
 * lists. The sheet is edited as a private copy, with the pdk_ functions of paddock.h, and then swapped in. */
#pragma once

#include "shm/cell.h"

/* The memory that a copy needs. */
uint32_t cell_sheet_size(const cell_t *cell);

/* Copies the sheet into `sheet->bytes`, which is 4-aligned, and gives its version. False, with an empty sheet, if the
 * cell is damaged or its game never stops writing. */
bool cell_read_sheet(cell_t *cell, pdk_sheet_t *sheet, uint64_t *version);

/* False if the sheet is no longer at `version`. */
bool cell_write_sheet(cell_t *cell, const pdk_sheet_t *sheet, uint64_t version);

/* False if the count is no longer `expected`. */
bool cell_swap_count(cell_t *cell, uint32_t counter, int64_t expected, int64_t desired);
void cell_set_capacity(cell_t *cell, uint32_t counter, int64_t capacity);
