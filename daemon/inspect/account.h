// Takes the account of a process's resident memory from outside, while it runs on.
#pragma once

#include "daemon/inspect/space.h"
#include "daemon/profile/profile.h"

enum sample_kind {
    SAMPLE_OF_MALLOC,
    SAMPLE_OF_CUSTOM_HEAP, // whose address may be any id
    SAMPLE_OF_MAPPING,     // of which there is one for each
    SAMPLE_OF_ALLOCATORS_MAPPING,
};

// A live block that the session knows.
struct account_sample {
    uint64_t address, size;
    float blocks;  // that it stands for
    uint32_t site; // the caller's number for its stack
    uint16_t heap; // likewise
    uint8_t kind;
};

// With only a pid, it has no stacks.
struct account_request {
    pid_t pid;
    bool has_session;
    bool joined_late;
    bool is_hurried;   // glibc's heaps are not walked, and so are known only from the samples
    uint64_t interval; // malloc's widest, or 0 if it is not sampled
    range_list own;    // heaptap's memory in the process
    ARRAY(struct account_sample) samples;

    // For the caller: which process and program it means, and the CPU time that the account took.
    uint64_t start, executable, cost;
};

// It frees only the lists.
void account_request_free(struct account_request *request);

struct owner {
    uint8_t part;
    char *label;    // or NULL
    uint32_t site;  // or PROFILE_NONE
    bool is_carved; // the site is a custom heap's
    double bytes, variance;
    uint64_t samples;
};

// As `struct profile_account`, with the caller's sites in place of stacks.
struct account {
    struct account_figures figures;
    ARRAY(struct owner) owners; // at most MOST_ACCOUNT_ROWS
    char *caveat;               // or NULL
};

// It reorders the samples. It fails if the process has gone. The caller frees the account anyway.
int account_take(struct account_request *request, struct account *account, struct error *error);

// The same from the three totals that /proc shows to everyone. account_take() falls back on it.
int account_take_totals(pid_t pid, struct account *account, struct error *error);
void account_free(struct account *account);

// Fills in what a row takes from a site: its stack, thread and tag, and the heap if it is carved.
typedef void site_describer(void *context, const struct owner *owner, struct account_row *row);

// Adds it to a profile. `header` gives its process, time and name. `describe` is NULL if no owner
// has a site.
void account_store(const struct account *account, struct profile_account header,
                   struct profile *profile, site_describer *describe, void *context);
