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

// The caller frees each of these lists.
notice_list notices_of_profile(const struct selection *selection);
notice_list notices_of_heap(const struct selection *selection, const struct selected_heap *heap);

// The part of notices_of_profile() that tells how the processes began and ended.
notice_list notices_of_processes(const struct profile *profile);

// The part that a derived profile adds to its source's.
notice_list notices_of_derivation(const struct selection *selection);

// The part that names the processes whose memory is mostly outside their heaps.
notice_list notices_of_unseen_memory(const struct selection *selection);

// Those of every selected heap, each starting with the heap's name.
notice_list notices_of_heaps(const struct selection *selection);

// Takes the text.
void notices_add(notice_list *notices, bool is_loss, char *text);

// Takes the added notices. Unless `name` is NULL, it goes before each, with a colon.
void notices_append(notice_list *notices, notice_list added, const char *name);

void notices_free(notice_list *notices);

// "nginx (pid 4211) exited with status 1", for one that exited or was killed. The caller frees it.
char *notices_describe_ending(const struct profile *profile, const struct profile_process *process);

static inline bool notice_is_grave(const struct notice *notice)
{
    return notice->is_loss || notice->is_finding;
}

// "finding", "warning" or "note".
static inline const char *notice_kind(const struct notice *notice)
{
    if (notice->is_finding)
        return "finding";
    return notice->is_loss ? "warning" : "note";
}
