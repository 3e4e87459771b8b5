// Exact heaps: every live block, with totals by heap and tag. They share one block table and one
// lock, need no session, and are inherited by a forked child.
//
// `heap` is the index of an exact heap. Results are as <heaptap/heaptap.h> has them.
#pragma once

#include <heaptap/heaptap.h>

#include "client/unwind/stack.h"

int exact_configure(uint32_t heap, const struct heaptap_options *options);
bool exact_should_fail(uint32_t heap);

enum exact_outcome {
    EXACT_REPLACED = 1,      // the block took the place of another
    EXACT_REACHED_LIMIT = 2, // call exact_tell_of_limit() once the session has seen the block
};

// Returns a set of outcomes, or an error.
int exact_add(uint32_t heap, uint64_t id, uint64_t size, const struct heaptap_details *details,
              struct origin origin);
void exact_tell_of_limit(uint32_t heap);

int exact_remove(uint32_t heap, uint64_t id, const struct heaptap_details *details,
                 struct origin origin, struct heaptap_block *block);

// Undoes the removal of a block.
void exact_put_back(uint32_t heap, const struct heaptap_block *block);

void exact_retag(uint32_t heap, uint64_t id, heaptap_tag tag);
void exact_move(uint32_t heap, uint64_t from, uint64_t to);
int exact_remove_range(uint32_t heap, uint64_t first, uint64_t last);
int exact_clear(uint32_t heap);

int exact_add_finding(uint32_t heap, const char *text, const struct heaptap_details *details,
                      struct origin origin);
