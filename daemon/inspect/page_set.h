// A set of pages, by their numbers, that can count those in any range without visiting them.
//
// It keeps a bitmap only for each group of 64 pages that has a member, so an empty terabyte costs
// nothing, and a full gibibyte 96 KiB.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/array.h"

enum { PAGES_IN_GROUP = 64 };

struct page_group {
    uint64_t number; // its first page, over PAGES_IN_GROUP
    uint64_t members;
    uint64_t rank; // how many the groups before it have
};

// A zeroed one is empty, and array_free() frees it.
typedef ARRAY(struct page_group) page_set;

// Pages may come in any order, though a rising one takes least memory. The set must then be
// finished before anything below is used.
void page_set_add(page_set *set, uint64_t page);
void page_set_finish(page_set *set);

// The set must be finished again before it is asked for a rank.
void page_set_remove(page_set *set, uint64_t page);

// How many members lie below a page, and whether it is one.
uint64_t page_set_rank(const page_set *set, uint64_t page, bool *is_member);

// The first page from `page` on that is a member, or is not one; `end` if none comes before that.
uint64_t page_set_next(const page_set *set, uint64_t page, uint64_t end);
uint64_t page_set_next_absent(const page_set *set, uint64_t page, uint64_t end);
