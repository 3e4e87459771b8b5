// Which accounts of resident memory a query means.
//
// A finished command means its highest account, of whichever process. Any other moment means the
// sum of the latest accounts of the processes that were running then. If none was, it means the
// moment of the last account, or for a whole session the highest.
#pragma once

#include "daemon/analysis/select/query.h"
#include "daemon/profile/profile.h"

struct chosen_account {
    const struct profile_account *account;
    // Its parts as they count here. In a sum, a process has only its share of what it shares.
    uint64_t parts[PART_COUNT];
};

struct account_choice {
    ARRAY(struct chosen_account) accounts; // one for each process; empty if there is none
    uint64_t parts[PART_COUNT], total, swapped;
    uint64_t time;        // of the newest
    bool is_highest;      // rather than of a moment
    size_t rivals;        // the processes of which it is the highest
    size_t missing;       // running processes that have no account yet
    bool is_proportional; // it is a sum of PSS
    bool counts_twice;    // it is a sum, and a PSS is not known, so shared pages count in each
    bool has_owners;      // otherwise only the parts were kept
};

void accounts_choose(struct account_choice *choice, const struct profile *profile,
                     const struct query *query);
void account_choice_free(struct account_choice *choice);

// The time of the last account that a query may mean.
uint64_t accounts_until(const struct profile *profile, const struct query *query);

// Whether the profile is an account and nothing else, as one from `heaptap inspect` is.
bool accounts_are_all(const struct profile *profile);

// The bytes of an RSS that PSS counts in other processes, or 0 if that is not known.
static inline uint64_t account_of_others(const struct snapshot_rss *rss)
{
    bool is_known = rss->proportional_bytes && rss->proportional_bytes < rss->bytes;
    return is_known ? rss->bytes - rss->proportional_bytes : 0;
}

// The same for an account's process, as near to a time as it is known.
uint64_t accounts_of_others_at(const struct profile *profile, const struct profile_account *account,
                               uint64_t time);

// An account's parts without those bytes, so that they add up to the process's PSS.
void account_proportional_parts(const struct profile_account *account, uint64_t of_others,
                                uint64_t parts[PART_COUNT]);

// The bytes that other processes map too.
uint64_t account_shared(const struct account_figures *figures);

// "freed but resident" for people, and "freed" for programs.
const char *part_name(enum resident_part part);
const char *part_key(enum resident_part part);
