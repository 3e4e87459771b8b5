// What a reader must know before trusting the figures: findings, losses, abnormal endings, thin
// sampling, and why there is nothing to show. Every format shows these.
#pragma once

#include "daemon/analysis/select/selection.h"

struct notice {
    char *text;      // a clause with no full stop; it may quote the profiled program
    bool is_loss;    // the figures lack something because of it
    bool is_finding; // a check caught the program misusing the heap
};

typedef ARRAY(struct notice) notice_list;

// Each of these appends to the list.
void notices_of_profile(notice_list *notices, const struct selection *selection);
void notices_of_heap(notice_list *notices, const struct selection *selection,
                     const struct selected_heap *heap);

// The part of notices_of_profile() that tells how the processes began and ended.
void notices_of_processes(notice_list *notices, const struct profile *profile);

// Those of every selected heap, each starting with the heap's name.
void notices_of_heaps(notice_list *notices, const struct selection *selection);

// Puts a name and a colon before each notice from the one at `first` on.
void notices_prefix(notice_list *notices, size_t first, const char *name);

void notices_free(notice_list *notices);

// "finding", "warning" or "note".
static inline const char *notice_kind(const struct notice *notice)
{
    if (notice->is_finding)
        return "finding";
    return notice->is_loss ? "warning" : "note";
}
