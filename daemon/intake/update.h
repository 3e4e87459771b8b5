// What one client has reported since its last update. The event loop fills one in and hands it to
// the archive's thread, so the two share no memory.
//
// Modules, frames, tags and sites keep the client's numbering: each list continues that of the
// update before. Times are in the session's clock.
#pragma once

#include "common/record.h"
#include "daemon/inspect/account.h"
#include "daemon/intake/client_root.h"
#include "daemon/leaks/scan.h"
#include "daemon/profile/profile.h"

enum { MODULE_CANDIDATES = 2 };

struct update_module {
    char *path;
    char build_id[2 * MAX_BUILD_ID_SIZE + 1];
    uint64_t inode; // of its file, when it has no build id; 0 if unknown
    uint64_t stamp;
    uint64_t start, end, bias;
    bool is_executable;
    bool is_ours;
    int files[MODULE_CANDIDATES]; // that may be the module's, as file_pool_add() gave them
};

struct update_frame {
    uint32_t module;
    uint64_t address; // in the module's ELF addresses
    char *symbol;     // or NULL

    // For a frame that is given by name, whose function is `symbol`.
    char *file;
    uint32_t line;
};

enum site_source {
    SITE_NEW,
    SITE_RETAGGED,  // it is the client's site `model`, with another tag
    SITE_TAKEN_UP,  // the same, but inherited and no longer shared
    SITE_OF_PARENT, // it is the parent's site `model`, inherited
    SITE_IN_TOTAL,  // it is the client's site `model`, in Python's total
};

struct update_site {
    uint32_t heap;
    uint32_t tag;
    uint32_t model;
    uint8_t source; // an enum site_source
    bool is_shared, is_bequeathed;
    uint8_t cut;    // 0, SAMPLE_TOO_DEEP or SAMPLE_UNWIND_FAILED
    uint16_t depth; // so many of `stacks` are its frames, innermost first
    char thread[THREAD_NAME_SIZE + 1];
};

struct update_totals {
    uint32_t site;
    struct site_totals totals;
};

// It adds the next group, or replaces an earlier one.
struct update_group {
    uint32_t index;
    uint32_t site; // any of its own
    bool is_tag;
    struct tally peak;
};

struct update_heap {
    uint32_t id; // the first that its name had
    char name[HEAP_NAME_SIZE];
    struct profile_heap figures; // but for `process` and `name`
};

typedef ARRAY(uint32_t) frame_list; // innermost first

struct update_finding {
    uint32_t heap;
    char *text;
    frame_list stack, other_stack;
};

struct update_note {
    char *text;
    bool is_loss;
    char program[HEAP_NAME_SIZE], heap[HEAP_NAME_SIZE]; // as in `struct profile_note`
};

struct update_scan_row {
    uint32_t site;
    uint8_t reachability;
    uint16_t root; // if it is held
    struct tally tally;
};

// As `struct profile_scan`.
struct update_scan {
    uint64_t pause;
    bool is_at_exit, is_lower_bound;
    char *doubt; // or NULL
    ARRAY(struct scan_root) roots;
    ARRAY(struct update_scan_row) rows;
};

struct update {
    struct translator *translator; // whose it is
    struct translator *parent;     // for sites that are the parent's
    bool is_last;                  // the translator is not needed after it
    bool is_empty;                 // it holds nothing else

    struct profile_process process; // but for `name` and `command`
    char *name;                     // these three are in the first update only
    char *command;
    struct client_root *root;
    uint64_t time;
    struct snapshot_rss rss; // but for `process`

    ARRAY(struct update_module) modules;
    ARRAY(struct update_frame) frames;
    ARRAY(char *) tags;
    ARRAY(struct update_site) sites;
    frame_list stacks;
    ARRAY(struct update_finding) findings;
    ARRAY(struct update_totals) totals;
    ARRAY(struct update_group) groups;
    ARRAY(struct update_heap) heaps; // all of them
    ARRAY(struct update_note) notes;

    // The inspector turns the first into the second. Each may be NULL.
    struct account_request *account_request;
    struct account *account;

    struct update_scan *scan; // or NULL
};

__attribute__((format(printf, 3, 4))) void update_add_note(struct update *update, bool is_loss,
                                                           const char *format, ...);

// Takes the scan, which may be NULL, and frees any that it had.
void update_set_scan(struct update *update, struct update_scan *scan);

// Frees what it holds, closes its files, and leaves it zeroed.
void update_clear(struct update *update);
