// The profile: all that a session learned, as every reader, writer and report sees it.
//
//     process <- heap <- site -> node -> location -> module
//                         |       |         `-> lines (function, file, line)
//                       totals    `-> parent node, towards the program's entry
//
// Everything refers to everything else by its index in one of the arrays below, and the arrays
// only grow. Index 0 of `strings`, `modules` and `nodes` means none: the empty string, no module,
// the empty stack. Times are nanoseconds since `start_time`. Strings are whatever bytes the
// profiled program supplied; whoever writes one out escapes it.
//
// Read the arrays freely. Add to `processes`, `heaps`, `groups` and `findings` directly, and to the
// others through the functions here. One thread uses a profile at a time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/array.h"
#include "daemon/base/table.h"
#include "daemon/profile/account.h"
#include "daemon/profile/heap_names.h"
#include "daemon/profile/scan.h"
#include "daemon/profile/site_totals.h"

#define PROFILE_NONE UINT32_MAX

struct profile_module {
    uint32_t path;     // string
    uint32_t build_id; // string, in lower-case hex; empty if it has none
    uint64_t stamp;    // tells apart files that had one path and no build id; otherwise 0
    // Where the first process that used it had it loaded. Run-time address = bias + ELF address.
    uint64_t start, end, bias;
    bool is_executable;
    // String. For a file of the system's packages, ID and ID_LIKE from its process's os-release.
    uint32_t distribution;
};

struct profile_line {
    uint32_t function;    // string, demangled; empty if unknown
    uint32_t system_name; // string, as in the symbol table
    uint32_t file;        // string
    uint32_t line;
};

// A place in the code. One that was supplied by name has no module and address 0.
struct profile_location {
    uint64_t address; // in the module's ELF addresses, inside the call instruction
    uint32_t module;
    // Its lines, innermost first: all but the last are inlined. None if it has no name.
    uint32_t first_line, line_count;
    uint32_t function_offset; // of `address` in its function, if it has no name; see nameless.h
    bool is_label;            // it names no code; only profiles that reports derive have these
};

// A call stack: its innermost frame, and the stack of its caller. A parent precedes its children.
struct profile_node {
    uint32_t parent;
    uint32_t location;
};

enum process_ending {
    PROCESS_RUNNING, // or the session ended first
    PROCESS_ENDED,   // it is not known how
    PROCESS_EXITED,  // with the status in ending_code
    PROCESS_KILLED,  // by the signal in ending_code
    PROCESS_REPLACED // by exec; the new program is another process with the same pid
};

struct profile_process {
    uint32_t pid, parent_pid;
    uint32_t name;    // string
    uint32_t command; // string: the program and its script, or with --args every word
    uint64_t start_time;
    uint64_t end_time; // meaningless while PROCESS_RUNNING
    enum process_ending ending;
    uint32_t ending_code;
    uint64_t family;         // the same for processes that may hold blocks in common; 0 if unknown
    bool joined_late;        // it ran before the session began: its earlier allocations are unknown
    uint64_t peak_rss;       // the highest resident size seen, in bytes
    uint64_t peak_own_rss;   // the profiler's share of that; 0 if unknown
    uint64_t peak_anonymous; // the highest `anonymous_bytes` seen
    uint64_t first_anonymous; // what it had of that when it joined, as by inheritance
};

// One named heap in one process.
struct profile_heap {
    uint32_t process;
    uint32_t name;            // string
    uint64_t interval;        // as asked for; 1 is exact and 0 unknown
    uint64_t widest_interval; // greater than `interval` if sampling was coarsened for a while
    uint64_t peak_time;
    uint64_t peak_number;    // counts the times that its live bytes set a record
    uint64_t lost_samples;   // allocations that were sampled but could not be recorded
    uint64_t lost_bytes;     // what those stood for
    uint64_t lost_frees;     // frees not recorded: up to so many samples are wrongly live
    uint64_t capacity;       // bytes that its allocator last said it had reserved; 0 if unknown
    uint64_t peak_capacity;  // the most that it said
    uint64_t first_capacity; // what it first said in the session

    // The highest of many noisy figures is too high. What it is too high by belongs to the sites in
    // proportion to their variances, and this is the bytes per unit of variance.
    double peak_correction;
    double peak_spread; // multiplies those variances; 0 in a file from before the correction

    bool lacks_frees; // so only what it allocated is known, and its other totals stay 0
};

// The peak of the blocks of one heap that have one tag, or are from threads of one name.
struct profile_group {
    uint32_t heap;
    bool is_tag;
    uint32_t name;     // string
    struct tally peak; // corrected; its blocks are not counted
};

// All blocks of one heap that share a call stack, a thread name and a tag.
struct profile_site {
    uint32_t heap;
    uint32_t node;
    uint32_t thread; // string
    uint32_t tag;    // string
    bool is_cut;     // outer frames are missing, and the outermost location is a name that says why
    // A forked child got these blocks from its parent. They are live, and were never allocated.
    bool is_inherited;
    // They are inherited, and an older process holds them too. Sums count them there.
    bool is_shared;
    // They are inherited, and an older process held them until it ended.
    bool is_bequeathed;
    bool changed;                     // since the last snapshot; kept by profile_set_totals()
    const struct site_totals *totals; // until the next profile_set_totals()
};

// Something that every report must tell its reader.
struct profile_note {
    uint32_t process; // or PROFILE_NONE
    uint32_t text;    // string: a clause in lower case with no full stop
    bool is_loss;     // the figures lack something because of it
    // Strings. A loss that names one of these concerns nothing else.
    uint32_t program; // that is missing from the profile
    uint32_t heap;
};

// A misuse that a heap's checks caught, such as a double free.
struct profile_finding {
    uint32_t heap;
    uint32_t text;       // string: a clause in lower case with no full stop
    uint32_t node;       // the stack of the call that was wrong; may be empty
    uint32_t other_node; // that of the earlier call that the text speaks of; may be empty
    uint64_t time;
};

struct snapshot_change {
    uint32_t site;
    struct tally allocated;
    struct tally live;
};

struct snapshot_rss {
    uint32_t process;
    uint64_t bytes;
    // These are 0 if unknown.
    uint64_t own_bytes;          // the profiler's share
    uint64_t anonymous_bytes;    // resident or swapped out, without the profiler's
    uint64_t proportional_bytes; // PSS: a page that processes share is divided among them
};

// A moment. The state of a site then is its last change in this snapshot or an earlier one.
struct profile_snapshot {
    uint64_t time;
    uint32_t name; // string; empty for the timed snapshots, which are thinned first
    ARRAY(struct snapshot_change) changes;
    ARRAY(struct snapshot_rss) rss; // of each process that was running
};

// What a profile from another tool may lack. One of ours lacks nothing.
enum profile_lack {
    LACKS_LIVE = 1,
    LACKS_ALLOCATED = 2,
    LACKS_PEAK = 4,
    LACKS_VARIANCE = 8, // and sample counts
    LACKS_HISTOGRAMS = 16,
    LACKS_BLOCKS = 32, // it has only bytes
    LACKS_EVERYTHING = 63,
};

struct profile {
    uint64_t start_time;  // nanoseconds since 1970
    uint64_t duration;    // the time that the sites' totals describe
    uint32_t host;        // string
    bool is_launch;       // the session started its command, and so covers a run from its beginning
    bool is_finished;     // the session has ended
    bool is_read_in_part; // its file is cut or damaged; a note says so too
    unsigned lacks;       // of enum profile_lack

    ARRAY(char *) strings;
    ARRAY(struct profile_module) modules;
    ARRAY(struct profile_line) lines;
    ARRAY(struct profile_location) locations;
    ARRAY(struct profile_node) nodes;
    ARRAY(struct profile_process) processes;
    ARRAY(struct profile_heap) heaps;
    ARRAY(struct profile_site) sites;
    ARRAY(struct profile_group) groups;
    ARRAY(struct profile_note) notes;
    ARRAY(struct profile_finding) findings;
    ARRAY(struct profile_snapshot) snapshots; // oldest first
    ARRAY(struct profile_account) accounts;   // of each process, oldest first
    ARRAY(struct profile_scan) scans;         // the latest of each process

    uint64_t accounts_given, scans_given;
    uint64_t renamings; // counts the names given to locations that may have been written already
    ARRAY(uint32_t) changed_sites; // those whose `changed` is set
    struct totals_store totals_store;
    struct table string_index, module_index, location_index, node_index, site_index;
};

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);

// Each of these returns the index of the equal entry, and adds one if there is none.
uint32_t profile_string(struct profile *profile, const char *text); // NULL is the empty string
uint32_t profile_module(struct profile *profile, const struct profile_module *module);
uint32_t profile_location(struct profile *profile, uint32_t module, uint64_t address);
uint32_t profile_named_location(struct profile *profile, const struct profile_line *lines,
                                uint32_t count);
uint32_t profile_node(struct profile *profile, uint32_t parent, uint32_t location);
uint32_t profile_site(struct profile *profile, const struct profile_site *key); // totals start at 0

// Gives names to a location that has an address, in place of any that it had.
void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       uint32_t count);

void profile_set_totals(struct profile *profile, uint32_t site, const struct site_totals *totals);

// These add a note, unless the same one is there.
void profile_add_note(struct profile *profile, struct profile_note note);
void profile_note(struct profile *profile, uint32_t process, bool is_loss, const char *text);

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return profile->strings.items[string];
}

// The site's share of its heap's peak.
static inline const struct tally *profile_site_peak(const struct profile *profile,
                                                    const struct profile_site *site)
{
    bool is_current = site->totals->peak_number == profile->heaps.items[site->heap].peak_number;
    return is_current ? &site->totals->peak : &site->totals->live;
}
