// What a client and the daemon say to each other.
//
// The client connects and sends a hello. The daemon answers with a session config, which carries
// two descriptors: the shared memory in ring.h, and the daemon's `struct lifeline`. From then on
// only the client speaks, in records, over the socket or through the ring. Both sides are on one
// machine, so integers are native.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    STREAM_MAGIC = 0x50415448, // "HTAP"
    STREAM_VERSION = 1,

    HEAP_NAME_SIZE = 64,
    THREAD_NAME_SIZE = 16,
    SESSION_NAME_SIZE = 16,
    MAX_BUILD_ID_SIZE = 32,
    MAX_SYMBOL_SIZE = 2048,
    MAX_HEAP_RULES = 34,
    MAX_DEPTH = 4096,
    MAX_INTERVAL = 1 << 30,
    MAX_WIDENING = 12,
    MAX_MODULES = 1 << 14,
    MAX_FRAMES = 1 << 22,
    MAX_TAGS = 1 << 20,
    LONGEST_NAME = 1000,
    MAX_SLOTS = 1 << 30,
    MOST_SKIPPED_SLOTS = 256, // in a row
    MAX_RECORD_SIZE = 20480,
    RECORD_ALIGNMENT = 8,
    MOST_SHARDS = 64, // see shards.h
};

// Heap 0 is none. The shim's heaps come after the program's, whose ids they leave alone.
// HEAP_UNLISTED has the mappings that HEAP_MMAP does not. They serve the account of resident
// memory, and are no heap of the profile. One with no stack is the allocator's.
enum { LAST_PROGRAM_HEAP = 255, HEAP_MALLOC, HEAP_MMAP, HEAP_UNLISTED, HEAP_IDS = 264 };

// The Python adapter registers a heap with one of these names, and reports nothing to it. The
// daemon fills it with the blocks of Python's heaps and malloc's, each once. The second name says
// that Python gets even its small blocks from malloc.
#define PYTHON_TOTAL "python.total"
#define PYTHON_TOTAL_WITHOUT_POOLS "python.total.malloc"

enum hello_flag {
    HELLO_FROM_START = 1,       // it has reported nothing since it was started or forked
    HELLO_MALLOC_BYPASSED = 2,  // another definition of malloc comes before the shim's
    HELLO_WITHOUT_UNWINDER = 4, // libunwind could not be loaded
    HELLO_ALLOCATOR_UNSEEN = 8, // the allocator's own entry points could not be redirected
};

// Why a client cannot work in its process.
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_SANITIZER,
    OBSTACLE_OTHER_LIBC,
    OBSTACLE_OLD_GLIBC,
    OBSTACLE_SANDBOX,
};

// The first two fields of the hello and of the session config are the same in every version.
struct hello {
    uint32_t magic;
    uint32_t version;
    uint32_t flags;
    uint32_t obstacle; // if there is one, it only says so, and waits for the socket to close
};

// The first rule whose glob matches a heap's name decides. With none, the heap is off.
struct heap_rule {
    char glob[HEAP_NAME_SIZE];
    uint64_t interval; // 0 turns the heap off
};

// The interval that the rules give a heap. Only its exact name turns on one that `is_opt_in`.
uint64_t heap_rules_choose(const struct heap_rule *rules, uint32_t count, const char *name,
                           bool is_opt_in);

// Which session a process is in. It is void once that daemon is gone.
struct session_id {
    uint64_t daemon_start; // in clock ticks, as /proc has it
    uint32_t daemon_pid;   // 0 for no session
    uint32_t unused;
    char name[SESSION_NAME_SIZE];
};

// A daemon that does not want the client closes the socket instead.
struct session_config {
    uint32_t magic;
    uint32_t version;
    struct session_id session_id;
    uint64_t seed;
    uint32_t ring_size; // a power of two, or 0 when records go over the socket
    uint32_t max_depth;
    uint32_t may_wait; // when the daemon falls behind, the program waits for it
    uint32_t rule_count;
    struct heap_rule rules[MAX_HEAP_RULES];
};

enum record_type {
    RECORD_SAMPLE = 1,
    RECORD_FREE,
    RECORD_HEAP,
    RECORD_THREAD,
    RECORD_MODULE,
    RECORD_FRAME,
    RECORD_TRIM,
    RECORD_TAG,
    RECORD_NAMED_FRAME,
    RECORD_RETAG,
    RECORD_SNAPSHOT,
    RECORD_FINDING,
    RECORD_INHERIT,
    RECORD_ORDER,
};

struct record_header {
    uint16_t size; // of the whole record: a multiple of RECORD_ALIGNMENT
    uint8_t type;
    uint8_t flags;
};

enum sample_flag {
    SAMPLE_WEIGHTED = 1,      // `size` is a weight that the caller worked out
    SAMPLE_TOO_DEEP = 2,      // the stack was cut at the depth limit
    SAMPLE_UNWIND_FAILED = 4, // the stack was cut where the caller could not be found
    SAMPLE_SIZED = 8, // it is weighted, and two words after the frames hold the block's own size
    SAMPLE_ADDRESSED = 16, // the record's last eight bytes hold the block's id

    // For a daemon that `takes_differences`: the word after the frames says how many more follow.
    // They are the outermost of the last sample in this stream. It never comes with SAMPLE_SIZED.
    SAMPLE_CONTINUED = 32,
};

// A time is in nanoseconds since the hello. If the client `counts_ticks`, it is a reading of the
// cycle counter, unless it has this bit.
#define TIME_IN_NANOSECONDS (UINT64_C(1) << 63)

// A slot names a live block until it is freed. Clients reuse slots, and take new ones in order. One
// that was taken for a sample which the program then abandoned by siglongjmp() is skipped.
struct record_sample {
    struct record_header header;
    uint32_t slot;
    uint64_t size;
    uint64_t time;
    uint16_t heap;
    uint16_t depth;
    uint32_t tag : 24;
    uint32_t widening : 8; // the sample was drawn at the heap's interval times 2^widening
    uint32_t frames[];     // innermost first
};

struct record_free {
    struct record_header header;
    uint32_t slot;
    uint64_t time;
};

// A block has lost part of itself. If it lost its middle, the second part is a block of its own.
struct record_trim {
    struct record_header header;
    uint32_t slot;
    uint64_t size;
    uint64_t second_size; // 0 if there is no second part
    uint32_t second_slot;
    uint32_t unused;
};

// The same, to a daemon that sets `wants_mappings`.
struct record_located_trim {
    struct record_trim trim;
    uint64_t address, second_address;
};

// Precedes the heap's samples. It is also sent for a heap that is off, with interval 0.
struct record_heap {
    struct record_header header;
    uint32_t heap;
    uint64_t interval;
    char name[HEAP_NAME_SIZE];
};

// Names the thread that took the samples which follow.
struct record_thread {
    struct record_header header;
    uint32_t unused;
    char name[THREAD_NAME_SIZE];
};

enum module_flag {
    MODULE_EXECUTABLE = 1,
    MODULE_DELETED = 2, // whatever is at its path now is another file
    MODULE_OURS = 4,    // its frames are the profiler's, and are left out of stacks
};

// Modules, frames and tags are numbered from 1 in the order of their records, and each precedes its
// first use.
struct record_module {
    struct record_header header;
    uint32_t build_id_size;
    uint64_t start, end, bias;
    union {
        uint8_t build_id[MAX_BUILD_ID_SIZE];
        uint64_t inode; // of its file, when it has no build id; 0 if unknown
    };
    char path[]; // ends with NUL
};

struct record_frame {
    struct record_header header;
    uint32_t module;  // 0 for generated code
    uint64_t address; // at run time, inside the call instruction
    char symbol[];    // optional: from the loaded symbol table, when the module's file is gone
};

// A tag, or a frame that is given by name and numbered among the others.
struct record_name {
    struct record_header header;
    uint32_t line;
    char texts[]; // the tag or the function, and then the file, each with its NUL
};

struct record_retag {
    struct record_header header;
    uint32_t slot;
    uint32_t tag;
    uint32_t unused;
};

struct record_snapshot {
    struct record_header header;
    uint32_t unused;
    char name[64];
};

struct record_finding {
    struct record_header header;
    uint16_t heap;
    uint16_t depth, other_depth;
    uint16_t unused;
    uint32_t frames[]; // of both stacks, and then the text with its NUL
};

// The first record of a forked child, to a daemon that sets `takes_heirs`. The child starts with
// the live blocks, in their slots, that its parent had when its stream was `position` bytes long.
// The same follows for the stream of each further shard, up to the last that the parent used.
struct record_inherit {
    struct record_header header;
    uint32_t slots;  // that the parent had ever taken, in its largest shard
    uint64_t parent; // the seed in its session config; 0 if the child has no blocks of its parent's
    uint64_t position;
};

// Places the records that follow it among those of other shards: at `time`, and in any case after
// the first `after` bytes of the main stream.
struct record_order {
    struct record_header header;
    uint32_t unused;
    uint64_t time;
    uint64_t after;
};

static_assert(sizeof(struct record_inherit) == 24, "wire size");
static_assert(sizeof(struct record_order) == 24, "wire size");
static_assert(sizeof(struct record_name) == 8, "wire size");
static_assert(sizeof(struct record_retag) == 16, "wire size");
static_assert(sizeof(struct record_snapshot) == 72, "wire size");
static_assert(sizeof(struct record_finding) == 12, "wire size");
static_assert(sizeof(struct hello) == 16, "wire size");
static_assert(sizeof(struct session_config) == 2512, "wire size");
static_assert(sizeof(struct record_sample) == 32, "wire size");
static_assert(sizeof(struct record_free) == 16, "wire size");
static_assert(sizeof(struct record_trim) == 32, "wire size");
static_assert(sizeof(struct record_located_trim) == 48, "wire size");
static_assert(sizeof(struct record_heap) == 80, "wire size");
static_assert(sizeof(struct record_thread) == 24, "wire size");
static_assert(sizeof(struct record_module) == 64, "wire size");
static_assert(sizeof(struct record_frame) == 16, "wire size");
static_assert(sizeof(struct record_sample) + sizeof(uint32_t[MAX_DEPTH + 5]) <= MAX_RECORD_SIZE,
              "the deepest stack fits in a record");

static inline struct record_header record_header_for(enum record_type type, uint64_t size)
{
    uint64_t padded = (size + RECORD_ALIGNMENT - 1) / RECORD_ALIGNMENT * RECORD_ALIGNMENT;
    return (struct record_header){.size = (uint16_t)padded, .type = (uint8_t)type};
}
