// A profile that is worked out from another, so that every format, filter and diff can show what is
// no heap of the program's. It has the same processes, one heap name, no snapshots, and only live
// figures. selection_make() makes one for a query that asks for it.
//
// Each stack starts with labels, which are frames that name no code. The first is its group:
//
//     [freed but resident] -> [pinned by] -> main -> pin_pages
//     [anonymous mappings] -> [heap python] -> main -> parse
//     [code and files] -> /usr/lib/libc.so.6
//     [lost] -> main -> parse
//     [held by session_cache] -> main -> log_in
#pragma once

#include "daemon/analysis/select/accounts.h"

// What a site of the resident view stands for.
struct resident_site {
    uint8_t part;
    bool has_stack;
    uint32_t label, heap; // strings of the derived profile, which may be empty
};

// A group whose total is better known than the sum of the stacks under it.
struct known_group {
    uint32_t label; // string
    double variance;
};

// The searches for leaks that a view is made of: one for each process.
struct scan_choice {
    size_t count;
    size_t unknown;      // of them, those that left some blocks undecided
    uint64_t pause;      // the longest
    bool is_at_exit;     // all of them
    bool is_lower_bound; // more may have leaked than was found
    struct tally held, undecided;
};

struct derived {
    const struct profile *source;
    const struct query *asked;
    struct profile *profile;
    struct query query; // the one that was asked, as it applies to `profile`
    uint64_t time;      // of its figures

    uint32_t *locations; // for each of the source's, plus one; 0 until it is copied
    ARRAY(uint32_t) path;

    ARRAY(struct known_group) known_groups;
    bool has_exact_total;

    // With DERIVED_RESIDENT.
    struct account_choice choice;
    ARRAY(struct resident_site) resident_sites; // one for each site

    struct scan_choice scans; // with DERIVED_LEAKED and DERIVED_HELD
};

// It starts with no heap. The source and the query must outlive it.
struct derived *derived_create(const struct profile *source, const struct query *query);
void derived_destroy(struct derived *derived); // or NULL

uint32_t derived_string(struct derived *derived, uint32_t string_of_source);

// These return the node that follows `parent`, which may be 0, with a label or a source's stack.
uint32_t derived_label(struct derived *derived, uint32_t parent, const char *text);
uint32_t derived_stack(struct derived *derived, uint32_t parent, uint32_t node_of_source);

uint32_t derived_add_heap(struct derived *derived, uint32_t process, uint64_t interval);

// Adds to the site's live tally, and returns the site.
uint32_t derived_charge(struct derived *derived, const struct profile_site *key,
                        const struct tally *tally);

// Sets the variance of the total under a first label, if that is a known group.
bool derived_group_variance(const struct derived *derived, const char *label, double *variance);

// "resident", "leaked" or "held": the name of its heap, and of the metric that asks for it.
const char *derivation_name(enum derivation derivation);
