/* heaptap's API for authors of allocators and language runtimes. It builds on
 * <heaptap/heap_profile.h>, and every function there takes the heaps made here.
 *
 * Any thread may call any function. None calls malloc, changes errno or is a cancellation point.
 * Callbacks run on the calling thread with no lock held. A function that returns an int gives 0 or
 * more on success, and otherwise a negative errno:
 *
 *     -EINVAL  no such heap, it is not exact where that is needed, or an argument makes no sense
 *     -ENOENT  no such block
 *     -ENOMEM  no memory
 *     -ENOSYS  the copy of the library that serves this process is from a release that lacks it
 *     -EBUSY   called from a signal handler that interrupted another call
 */
#ifndef HEAPTAP_HEAPTAP_H
#define HEAPTAP_HEAPTAP_H

#include <heaptap/heap_profile.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* ---- Names ------------------------------------------------------------------------------------
 *
 * Tags and frames are numbers that last as long as the process. Equal names give equal numbers,
 * and text past 1,000 bytes is cut. 0 means none, and is returned when there is no room. */

typedef uint32_t heaptap_tag;
typedef uint32_t heaptap_frame;

/* NULL and "" give 0. */
HEAPTAP_API heaptap_tag heaptap_tag_named(const char *name);

/* "" for 0 and for numbers that are no tag. */
HEAPTAP_API const char *heaptap_tag_name(heaptap_tag tag);

/* A frame of an interpreted language, or a place in source code. NULL stands for "". Reports name a
 * frame that has no function after its file. */
HEAPTAP_API heaptap_frame heaptap_frame_named(const char *function, const char *file,
                                              uint32_t line);

struct heaptap_frame_info {
    const char *function; /* "" for a native frame */
    const char *file;     /* for a native frame, the path of its module */
    uint32_t line;
    const void *address; /* inside the call instruction; NULL for a named frame */
};

HEAPTAP_API int heaptap_describe_frame(heaptap_frame frame, struct heaptap_frame_info *info);

/* ---- Reporting ---------------------------------------------------------------------------------
 */

/* What a call can say besides the block's id and size. All zeros, or NULL, says nothing. */
struct heaptap_details {
    /* Otherwise the thread's tag. */
    heaptap_tag tag;

    /* The innermost frames, innermost first. The native stack follows, unless `frames_only`. */
    uint32_t frame_count;
    const heaptap_frame *frames;
    bool frames_only;

    /* A return address on this thread's stack, at which the native stack starts. A wrapper passes
     * __builtin_return_address(0) to leave itself out. */
    const void *caller;

    /* For a caller that samples by itself: the block stands for `weight` bytes, and so for
     * weight / size blocks. An exact heap's own totals ignore it. */
    uint64_t weight;
};

/* AHeapProfile_reportAllocation() with details. Returns 1 if a session sampled the block, and
 * -EEXIST if the heap has HEAPTAP_CHECK_USE and the id is live, which leaves the old block. */
HEAPTAP_API int heaptap_report(uint32_t heap, uint64_t id, uint64_t size,
                               const struct heaptap_details *details);

/* A reallocation takes two calls, since another thread may be given the old id before it returns:
 *
 *     struct heaptap_realloc call;
 *
 *     heaptap_begin_realloc(&call, heap, (uintptr_t)old);
 *     void *block = pool_realloc(old, size);
 *     heaptap_end_realloc(&call, (uintptr_t)block, size, NULL);
 *
 * Here the id 0 is no block. So an old id of 0 only allocates, and a new one of 0 with a size of 0
 * only frees. A new id of 0 with any other size is a failure: the old block stays, with its stack.
 */
struct heaptap_realloc {
    uint64_t state[6]; /* heaptap's */
};

HEAPTAP_API void heaptap_begin_realloc(struct heaptap_realloc *call, uint32_t heap, uint64_t id);

/* Returns as heaptap_report(). */
HEAPTAP_API int heaptap_end_realloc(const struct heaptap_realloc *call, uint64_t id, uint64_t size,
                                    const struct heaptap_details *details);

/* Gives a live block another tag. Its bytes count under that tag as if it had always had it, except
 * in a peak or a snapshot that is already past. */
HEAPTAP_API void heaptap_retag(uint32_t heap, uint64_t id, heaptap_tag tag);

/* Frees every block whose id is from `first` to `last`, both included: 0 and UINT64_MAX free the
 * whole heap. The cost follows the sampled blocks in the range, and in an exact heap all of them.
 */
HEAPTAP_API int heaptap_free_range(uint32_t heap, uint64_t first, uint64_t last);

/* Gives a block another id, and keeps its stack, weight and age. A block that had it is freed. */
HEAPTAP_API void heaptap_move(uint32_t heap, uint64_t from, uint64_t to);

/* For a collector: asks what became of each sampled block. `fate` returns false if the block is
 * dead, and may change `*id` if it has moved. Nothing else may use the heap meanwhile. Not for
 * exact heaps. */
HEAPTAP_API int heaptap_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data);

/* Says how many bytes the allocator holds for the heap, used or not. */
HEAPTAP_API void heaptap_set_capacity(uint32_t heap, uint64_t bytes);

/* Takes a snapshot, of all that was reported before, under a name of up to 63 bytes. Returns
 * whether a session took it. */
HEAPTAP_API bool heaptap_snapshot(const char *name);

/* ---- This thread -------------------------------------------------------------------------------
 */

/* Between these, sessions see none of this thread's allocations, malloc's included. Frees and exact
 * heaps' own records go on. They nest. */
HEAPTAP_API void heaptap_suspend(void);
HEAPTAP_API void heaptap_resume(void);

/* Sets the tag of this thread's allocations in every heap, and returns the one that it had. */
HEAPTAP_API heaptap_tag heaptap_set_tag(heaptap_tag tag);

/* For a runtime whose tasks share threads: returns the tag of what the calling thread is running,
 * given the thread's own. It is asked about each block that is recorded with no tag in its details,
 * in any heap and from inside malloc. It must not allocate, wait, change errno or call heaptap. */
typedef heaptap_tag heaptap_tag_provider(heaptap_tag thread_tag);

/* A process has one, or NULL. Returns the one before, which other threads may still be running. */
HEAPTAP_API heaptap_tag_provider *heaptap_set_tag_provider(heaptap_tag_provider *provider);

/* ---- Frames from a runtime ---------------------------------------------------------------------
 */

struct heaptap_provided_frame {
    heaptap_frame frame;
    /* An address within the native stack frame that runs it, so that it is shown as called from
     * there. With NULL it goes with the frame before it, or is innermost. */
    const void *marker;
};

/* Writes up to `most` of the calling thread's frames, innermost first, and returns how many. It is
 * called whenever a native stack is taken, in any heap and from inside malloc, so it must not wait
 * for a lock. It may call heaptap_frame_named(). */
typedef uint32_t heaptap_frame_provider(struct heaptap_provided_frame *frames, uint32_t most);

/* A process has one, or NULL. Returns the one before, which other threads may still be running. */
HEAPTAP_API heaptap_frame_provider *heaptap_set_frame_provider(heaptap_frame_provider *provider);

/* The most frames that the session keeps of a stack, or 0 with no session. A runtime that takes its
 * own stacks needs one more at most, by which heaptap knows that a stack is cut. */
HEAPTAP_API uint32_t heaptap_stack_depth(void);

/* ---- The inline countdown ----------------------------------------------------------------------
 *
 *     if (heaptap_countdown_ends(&arena->countdown, size))
 *         heaptap_countdown_report(&arena->countdown, heap, id, size, NULL);
 *
 * A countdown starts zeroed, serves one heap, and is used by one thread at a time. It never runs
 * for more than HEAPTAP_COUNTDOWN_MOST bytes, so it notices a new session within that many. Sizes
 * must be below 2^63, and empty blocks are seen only at an interval of 1. */

#define HEAPTAP_COUNTDOWN_MOST 65536

struct heaptap_countdown {
    /* Bytes that may be allocated with no call. An allocator may fold this into a limit of its own,
     * and take off what it has handed out before it calls either function. */
    int64_t left;
    uint64_t state; /* heaptap's */
};

static inline bool heaptap_countdown_ends(struct heaptap_countdown *countdown, uint64_t size)
{
#ifdef HEAPTAP_DISABLE
    (void)countdown, (void)size;
    return false;
#else
    countdown->left = (int64_t)((uint64_t)countdown->left - size);
    return __builtin_expect(countdown->left < 0, 0);
#endif
}

/* Reports the block that ended the countdown, and starts it again. Returns as heaptap_report(). */
HEAPTAP_API int heaptap_countdown_report(struct heaptap_countdown *countdown, uint32_t heap,
                                         uint64_t id, uint64_t size,
                                         const struct heaptap_details *details);

/* Returns the address of a word that changes when a session may be waiting, and in a forked child.
 * The address is never NULL, and holds for good. To miss nothing, read the word before each block
 * with a relaxed atomic load, and after a change set the countdown to {-1, 0}. */
HEAPTAP_API const uint64_t *heaptap_session_epoch(void);

/* ---- Exact heaps -------------------------------------------------------------------------------
 *
 * An exact heap also keeps every live block in the process, with or without a session. A forked
 * child keeps them too. Sessions sample it like any other heap. */

/* As AHeapProfile_registerHeap(). */
HEAPTAP_API uint32_t heaptap_register_exact(AHeapInfo *info);

/* Findings go to standard error, and into the recording of a session that profiles the heap. */
#define HEAPTAP_CHECK_USE 1u      /* duplicate ids; unknown, double and wrong-heap frees */
#define HEAPTAP_CHECK_OVERLAPS 2u /* ids are addresses, and blocks may touch but not overlap */

/* A new exact heap has all zeros. */
struct heaptap_options {
    uint32_t depth; /* native frames kept with each block, up to 512; with checks, at least 1 */
    uint32_t checks;

    /* Called each time that live bytes rise from below `limit` to it or above. */
    uint64_t limit;
    void (*on_limit)(void *data, uint32_t heap);
    void *data;

    /* For heaptap_should_fail(). */
    uint64_t fail_one_in;
    uint64_t seed;
};

HEAPTAP_API int heaptap_configure(uint32_t heap, const struct heaptap_options *options);

/* True for one call in `fail_one_in` on average, in an order that the seed decides. An allocator
 * under test asks before it allocates. */
HEAPTAP_API bool heaptap_should_fail(uint32_t heap);

struct heaptap_block {
    uint64_t id;
    uint64_t size;
    heaptap_tag tag;
    uint32_t frame_count;
    const heaptap_frame *frames; /* they last as long as the process; equal stacks are one array */
};

/* `block` may be NULL. */
HEAPTAP_API int heaptap_find(uint32_t heap, uint64_t id, struct heaptap_block *block);

/* AHeapProfile_reportFree(), with details of the call for findings. It sets `block`, which may be
 * NULL, to what was freed. On a heap that is not exact it reports the free, and returns -EINVAL. */
HEAPTAP_API int heaptap_free(uint32_t heap, uint64_t id, const struct heaptap_details *details,
                             struct heaptap_block *block);

/* Visits the blocks that were live at one moment, in no order, until `visit` returns false. */
HEAPTAP_API int heaptap_each_block(uint32_t heap,
                                   bool (*visit)(void *data, const struct heaptap_block *block),
                                   void *data);

/* Frees every block, and sets all totals and peaks to 0. */
HEAPTAP_API int heaptap_clear(uint32_t heap);

/* The two peaks may be of different moments. */
struct heaptap_totals {
    uint64_t bytes, blocks;
    uint64_t peak_bytes, peak_blocks;
};

#define HEAPTAP_ALL_TAGS UINT32_MAX

HEAPTAP_API int heaptap_get_totals(uint32_t heap, heaptap_tag tag, struct heaptap_totals *totals);

/* Visits HEAPTAP_ALL_TAGS, and then each tag that has had a block, as they were at one moment. */
HEAPTAP_API int heaptap_each_tag(uint32_t heap,
                                 bool (*visit)(void *data, heaptap_tag tag,
                                               const struct heaptap_totals *totals),
                                 void *data);

/* Lowers every peak to what is live now. */
HEAPTAP_API int heaptap_reset_peak(uint32_t heap);

/* The memory that all exact heaps' records take, in bytes. */
HEAPTAP_API uint64_t heaptap_exact_memory(void);

/* Makes a finding of each live block, and returns how many there were. */
HEAPTAP_API int heaptap_check_leaks(uint32_t heap);

/* Adds a finding of the caller's own. `text` is a clause such as "the guard bytes are damaged". */
HEAPTAP_API int heaptap_add_finding(uint32_t heap, const char *text,
                                    const struct heaptap_details *details);

HEAPTAP_API uint64_t heaptap_count_findings(uint32_t heap);

#pragma GCC visibility pop

#ifdef HEAPTAP_DISABLE
#include <heaptap/disabled/heaptap.h>
#endif

#ifdef __cplusplus
}
#endif

#endif
