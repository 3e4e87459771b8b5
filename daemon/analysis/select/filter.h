// Applies a query's filters of threads, tags and stacks to a profile.
//
// As in pprof, a frame matches a pattern if its function, its source file or its module does.
#pragma once

#include "daemon/analysis/select/query.h"
#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

struct filter {
    const struct profile *profile;
    const struct query *query;
    uint8_t *stack_matches; // of each node: a bit for each stack_filter; NULL with no patterns
    // With --hide, the profile with those frames gone. It has the same sites and the same indexes,
    // shares most of its memory, and is only for reading. Otherwise NULL.
    struct profile *view;
};

// Fails if a pattern is malformed. It may be freed after a failure too.
int filter_make(struct filter *filter, const struct profile *profile, const struct query *query,
                struct error *error);
void filter_free(struct filter *filter);

bool filter_keeps(const struct filter *filter, const struct profile_site *site);

// Whether the list is empty, or a glob in it matches.
bool filter_globs_allow(const glob_list *globs, const char *name);

bool filter_excludes_name(const struct query *query, const char *name); // of a process
bool filter_wants_process(const struct query *query, const struct profile *profile,
                          const struct profile_process *process);

// "--tag 'cache' --focus 'parse'", or nothing. The caller frees it.
char *filter_describe(const struct query *query);
