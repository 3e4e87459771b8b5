// What the files of the intake share. intake.c reads the stream, blocks.c the records about
// blocks, and names.c those that define things or stand alone. sites.c finds a block's site, and
// inherit.c gives a forked child its parent's blocks. streams.c has what each shard keeps apart.
#pragma once

#include "daemon/intake/inherit.h"

// Rough bytes that each costs the daemon: here, in the profile and in the profile's history.
enum { MEMORY_PER_SITE = 900, MEMORY_PER_FRAME = 100, MEMORY_PER_ALIAS = 32 };

enum ownership { OWN, INHERITED, BEQUEATHED, SHARED }; // as in struct profile_site

struct site {
    uint64_t identity; // of its stack and thread
    uint32_t tag;
    uint32_t in_total; // its like in Python's total, plus one; 0 until there is one
    uint8_t ownership;
    bool has_changed;
    bool has_stack;
    struct intake_heap *heap;
    uint32_t thread_group, tag_group; // the second is PROFILE_NONE if it has no tag
    uint64_t peak_number;
    struct tally live, allocated, peak;
    double sizes[SIZE_BUCKETS], lifetimes[LIFETIME_BUCKETS];
};

// The blocks of one heap that have one tag, or are from threads of one name.
struct group {
    uint64_t key;    // the tag, or the hash of the name
    uint32_t site;   // its first
    uint32_t number; // in updates; PROFILE_NONE until it is in one
    bool is_tag, has_changed;
    struct peak_gauge gauge;
};

// A stack as the client numbers it. Several may be one site: a library can be loaded twice.
struct alias {
    uint64_t hash;
    uint32_t site;
};

struct block {
    uint64_t address; // 0 if its client does not say
    uint64_t size;
    uint64_t weight; // as its caller gave it, when `size` is known too; otherwise 0
    uint64_t birth;  // no two that a process allocates have the same
    uint32_t site;
    uint8_t widening;
    uint8_t folds : FOLDS;
    bool is_weighted : 1;
    bool is_lent : 1; // others of the family may hold it too
    bool is_in_total : 1;
    bool is_live;
};

// A stream's slots are given places in `blocks` so many at a time.
enum { SLOTS_PER_PAGE = 64 };

// The records of one of the client's shards.
struct stream {
    uint64_t position;
    uint64_t prefetched; // a position
    uint64_t log_start;  // the earliest position that the bequest's log can go back to

    ARRAY(uint32_t) pages; // where each starts in `blocks`, plus one; 0 until it has a place
    uint32_t slots_seen;

    char thread[THREAD_NAME_SIZE + 1];
    uint64_t thread_hash;
    struct last_stack {
        uint32_t *frames; // they end where its capacity does
        uint32_t depth, capacity;
    } last;
};

// What a place in `blocks` held before the record at `position` in a stream changed it.
struct undo {
    uint64_t position;
    uint64_t total_position; // in all streams together
    uint32_t shard;
    uint32_t slot;
    struct block block;
};

// What a process keeps for the children that it has forked.
struct bequest {
    const _Atomic uint32_t *forks; // the client's count; NULL if it has gone
    uint32_t forks_seen;
    uint32_t unsettled; // while there are any, changes are logged
    ARRAY(struct undo) log;
    uint64_t mark_time, mark_position; // what is older than the mark goes when the mark moves
    uint32_t mark_forks;
};

struct module {
    uint64_t identity; // 0 if its frames are left out
    uint64_t bias;
};

struct intake {
    struct intake_options options;
    struct update update;
    uint64_t samples;
    uint64_t position;            // in all streams together
    ARRAY(struct stream) streams; // by shard
    struct stream *stream;        // that is being read
    struct tick_scale clock;      // its `per_tick` is 0 unless the client counts ticks
    uint64_t last_birth, random;
    char *snapshot_name; // of a snapshot that is due, or NULL
    uint32_t tag_count;
    uint32_t finding_count;
    uint64_t other_memory; // for all but sites and blocks

    struct intake_heap *heaps[HEAP_IDS]; // several ids may have one
    bool is_announced[HEAP_IDS];         // an heir has its parent's heaps before that
    struct intake_heap *total;           // Python's, or NULL
    bool python_has_pools;
    ARRAY(struct module) modules;
    ARRAY(uint64_t) frame_identities;

    ARRAY(struct block) blocks; // by the places of slots
    ARRAY(struct alias) aliases;
    ARRAY(struct site) sites;
    ARRAY(uint32_t) changed_sites;
    ARRAY(struct group) groups;
    ARRAY(uint32_t) changed_groups;
    uint32_t groups_sent;
    struct table alias_index, site_index, group_index;

    struct record_inherit claim; // as the client made it; its type is 0 if it has made none
    uint64_t claimed_positions[MOST_SHARDS];
    bool awaits_inheritance, has_ended;
    struct bequest bequest;
    struct family *family; // NULL until it has lent or inherited blocks
    unsigned holders;      // of the intake, beside its creator
};

// streams.c

// Adds the stream if it is new, which moves the others.
struct stream *intake_stream(struct intake *intake, uint32_t shard);
void intake_free_streams(struct intake *intake);

// The place in `blocks` of a slot of the stream that is being read, or NO_PLACE. The second gives
// it one, unless the client has skipped too many slots.
#define NO_PLACE UINT32_MAX

static inline uint32_t intake_place_of(const struct intake *intake, uint32_t slot)
{
    const struct stream *stream = intake->stream;
    uint32_t page = slot / SLOTS_PER_PAGE;

    return page < stream->pages.count && stream->pages.items[page]
               ? stream->pages.items[page] - 1 + slot % SLOTS_PER_PAGE
               : NO_PLACE;
}

uint32_t intake_make_place(struct intake *intake, uint32_t slot);

// Makes `last` the stack of a sample that has `size` bytes, and sets the sample's depth to that of
// the whole. False if it makes no sense.
bool intake_take_stack(struct last_stack *last, struct record_sample *sample, const char *bytes,
                       size_t size);

static inline const char *last_stack_frames(const struct last_stack *last)
{
    return (const char *)(last->frames + (last->capacity - last->depth));
}

// A record's time, in nanoseconds since the hello.
static inline uint64_t intake_time(const struct intake *intake, uint64_t time)
{
    if (!intake->clock.per_tick)
        return time;
    return time & TIME_IN_NANOSECONDS ? time - TIME_IN_NANOSECONDS
                                      : ticks_to_time(&intake->clock, time);
}

// sites.c

// Returns PROFILE_NONE if a frame is unknown.
uint32_t intake_find_site(struct intake *intake, const struct record_sample *sample,
                          const char *frames);

// Finds or adds the site that is like one of `owner`'s, which is `intake` or its parent, but for
// its tag and its ownership.
uint32_t intake_derive_site(struct intake *intake, const struct intake *owner, uint32_t model,
                            uint32_t tag, enum ownership ownership);

// The same for its like in Python's total.
uint32_t intake_site_in_total(struct intake *intake, uint32_t model);

// Appends the frames that are the program's to `update.stacks`, and folds their identities into
// `identity`. Returns how many, or -1 if one is unknown.
int intake_copy_stack(struct intake *intake, const char *frames, size_t depth, uint64_t *identity);

// The key of a sample's alias. Its frames must be there to read.
uint64_t intake_hash_sample(const struct intake *intake, const struct record_sample *sample,
                            const char *frames);

// Has the processor fetch what the next few records will touch, and returns how many bytes they
// take. It changes nothing, and the records need not be sound.
size_t intake_prefetch(const struct intake *intake, const char *bytes, size_t size);

// blocks.c. These count a block as live, and move a live one to another site of its heap.
void intake_count_block(struct intake *intake, const struct block *block, uint64_t time);
void intake_move_block(struct intake *intake, struct block *block, uint32_t site);

// What a block stands for. It lasts until the next call.
const struct tally *intake_tally_of(const struct intake *intake, const struct block *block);

// Counts all that was reported before there was a total, as far as it belongs there.
void intake_fill_total(struct intake *intake);

// samples.c
enum sample_kind intake_kind_of(const struct intake_heap *heap);

// names.c
struct intake_heap *intake_add_heap(struct intake *intake, uint32_t id, const char *name,
                                    uint64_t interval);

// inherit.c
void intake_notice_forks(struct intake *intake);
void intake_log_change(struct intake *intake, uint32_t slot);
void intake_hand_over(struct intake *intake, uint32_t slot); // before it lets go of a lent block
void intake_drop_family(struct intake *intake);

// Each returns NULL, or what is wrong with the record. `size` is at least that of its struct.
typedef const char *record_reader(struct intake *intake, const char *bytes, size_t size);

record_reader intake_sample, intake_free, intake_trim, intake_retag;
record_reader intake_heap, intake_thread, intake_module, intake_frame, intake_tag,
    intake_named_frame;
record_reader intake_snapshot, intake_finding, intake_inherit, intake_order;
