// What the files of the intake share. intake.c reads the stream, blocks.c the records about
// blocks, and names.c those that define things or stand alone.
#pragma once

#include "daemon/intake/intake.h"

// Rough bytes that each costs the daemon: here, in the profile and in the profile's history.
enum { MEMORY_PER_SITE = 900, MEMORY_PER_FRAME = 100, MEMORY_PER_ALIAS = 32 };

struct site {
    uint64_t identity; // of all but its tag
    uint32_t tag;
    struct intake_heap *heap;
    bool has_changed;
    uint64_t peak_number;
    struct tally live, allocated, peak;
    double sizes[SIZE_BUCKETS], lifetimes[LIFETIME_BUCKETS];
};

// A stack as the client numbers it. Several may be one site: a library can be loaded twice.
struct alias {
    uint64_t hash;
    uint32_t site;
};

struct block {
    uint64_t size;
    uint64_t weight; // as its caller gave it, when `size` is known too; otherwise 0
    uint64_t birth;
    uint32_t site;
    uint8_t widening;
    bool is_weighted;
    bool is_live;
};

struct module {
    uint64_t identity; // 0 if its frames are left out
    uint64_t bias;
};

struct intake {
    struct intake_options options;
    struct update update;
    uint64_t samples;
    char *snapshot_name; // of a snapshot that is due, or NULL
    uint32_t tag_count;
    uint32_t finding_count;
    uint64_t other_memory; // for all but sites and blocks

    struct intake_heap *heaps[HEAP_IDS];
    ARRAY(struct module) modules;
    ARRAY(uint64_t) frame_identities;
    char thread[THREAD_NAME_SIZE + 1];
    uint64_t thread_hash;

    ARRAY(struct block) blocks; // by slot
    ARRAY(struct alias) aliases;
    ARRAY(struct site) sites;
    ARRAY(uint32_t) changed_sites;
    struct table alias_index, site_index;
};

// Appends the frames that are the program's to `update.stacks`, and folds their identities into
// `identity`. Returns how many, or -1 if one is unknown.
int intake_copy_stack(struct intake *intake, const char *frames, size_t depth, uint64_t *identity);

// The key of a sample's alias. Its frames must be there to read.
uint64_t intake_hash_sample(const struct intake *intake, const struct record_sample *sample,
                            const char *frames);

// Has the processor fetch what the next few records will touch, and returns how many bytes they
// take. It changes nothing, and the records need not be sound.
size_t intake_prefetch(const struct intake *intake, const char *bytes, size_t size);

// Each returns NULL, or what is wrong with the record. `size` is at least that of its struct.
typedef const char *record_reader(struct intake *intake, const char *bytes, size_t size);

record_reader intake_sample, intake_free, intake_trim, intake_retag;
record_reader intake_heap, intake_thread, intake_module, intake_frame, intake_tag,
    intake_named_frame;
record_reader intake_snapshot, intake_finding;
