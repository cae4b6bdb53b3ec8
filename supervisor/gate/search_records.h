/* Searches in the store.
 *
 * A search is {id, queue, version, owner, key?, lobby?, value?, players, since, until}. While it waits it is on
 * its queue's shelf, and once it is matched it is inside the match's errand. Each of its players has a record of their
 * own, which is all that they ever read and what keeps them to one search: {id, queue, version, key?, since,
 * until, state, outcome?}. A commit that moves a search rewrites its players' records, and those outlast it. So whoever
 * commits against the version of a search, or of its errand, need not have read them. */
#pragma once

#include "gate/errands.h"

#define SEARCHER_SHELF "searchers"

#define SEARCH_QUEUED "queued"
#define SEARCH_MATCHED "matched"
#define SEARCH_ENDED "ended" /* with an outcome */

typedef struct {
    char name[sizeof "searches-" + GATE_NAME_SIZE];
} search_shelf_t;

search_shelf_t search_shelf(const char *queue);

/* Writes the record of one of the search's players. `outcome` may be NULL. */
void search_tell_player(batch_t *batch, const json_t *search, size_t index, uint64_t expected, const char *state,
                        json_t *outcome);
void search_tell_players(batch_t *batch, const json_t *search, const char *state, json_t *outcome);

/* Puts it on its queue's shelf, or takes it off. */
void search_shelve(batch_t *batch, json_t *search);
void search_unshelve(batch_t *batch, const json_t *search, uint64_t expected);
