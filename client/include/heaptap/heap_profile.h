/* Reports a custom allocator's blocks to heaptap. Compatible, in source and in binary, with the
 * API of Perfetto's heapprofd.
 *
 *     static uint32_t heap;
 *
 *     heap = AHeapProfile_registerHeap(AHeapInfo_create("example.pool"));
 *     AHeapProfile_reportAllocation(heap, (uintptr_t)block, size);  // after allocating
 *     AHeapProfile_reportFree(heap, (uintptr_t)block);              // before freeing
 *
 * Any thread may call any function. None changes errno or is a cancellation point. The report
 * functions never call malloc, and may be called from a signal handler.
 *
 * With HEAPTAP_DISABLE defined, every function is inline and does nothing, and no library is
 * needed.
 */
#ifndef HEAPTAP_HEAP_PROFILE_H
#define HEAPTAP_HEAP_PROFILE_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>

/* heapprofd's header also gives its users std::uint32_t and the like, and lets them write clang's
 * nullability qualifiers with any compiler. */
#if defined(__cplusplus) && __cplusplus >= 201103L && defined(__has_include)
#if __has_include(<cinttypes>)
#include <cinttypes>
#endif
#endif
#if !defined(__clang__) && !defined(_Nullable)
#define _Nullable
#endif
#if !defined(__clang__) && !defined(_Nonnull)
#define _Nonnull
#endif

/* The room for a heap's name, with its NUL. */
#define HEAPPROFD_HEAP_NAME_SZ 64

#ifdef HEAPTAP_DISABLE
#define HEAPTAP_API static inline
#else
#define HEAPTAP_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct AHeapInfo AHeapInfo;
typedef struct AHeapProfileEnableCallbackInfo AHeapProfileEnableCallbackInfo;
typedef struct AHeapProfileDisableCallbackInfo AHeapProfileDisableCallbackInfo;

typedef void (*AHeapInfo_EnableCallback)(void *data, const AHeapProfileEnableCallbackInfo *);
typedef void (*AHeapInfo_DisableCallback)(void *data, const AHeapProfileDisableCallbackInfo *);

/* Starts to describe a heap, and copies the name. Returns NULL if the name is NULL, empty or too
 * long. Once 255 heaps exist, it gives the last one of that name, or NULL. It allocates nothing, so
 * it is safe before main and inside an allocator. */
HEAPTAP_API AHeapInfo *AHeapInfo_create(const char *heap_name);

/* Set the functions that are called once when a session starts to profile the heap, and once when
 * it stops. They return `info`, or NULL if that is NULL or already registered.
 *
 * Registering a heap with a callback starts one thread, on which all callbacks run with signals
 * blocked and no lock held. The pointer passed to a callback is valid until it returns. */
HEAPTAP_API AHeapInfo *AHeapInfo_setEnabledCallback(AHeapInfo *info,
                                                    AHeapInfo_EnableCallback callback, void *data);
HEAPTAP_API AHeapInfo *
AHeapInfo_setDisabledCallback(AHeapInfo *info, AHeapInfo_DisableCallback callback, void *data);

/* The mean number of bytes between this heap's samples. */
HEAPTAP_API uint64_t AHeapProfileEnableCallbackInfo_getSamplingInterval(
    const AHeapProfileEnableCallbackInfo *session_info);

/* Takes `info` and returns the heap's id, from 1. NULL gives 0, on which every call does nothing.
 * During a session the heap is enabled, and its callback has run on this thread, before the call
 * returns. */
HEAPTAP_API uint32_t AHeapProfile_registerHeap(AHeapInfo *info);

/* Reports a block of `size` bytes, and returns whether it was sampled. `alloc_id` is any value that
 * names the block within its heap. If a sampled block still has that id, it counts as freed. */
HEAPTAP_API bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t alloc_id, uint64_t size);

/* For allocators that sample by themselves: records one block that stands for `size` bytes.
 * Returns whether a session is profiling the heap. */
HEAPTAP_API bool AHeapProfile_reportSample(uint32_t heap_id, uint64_t alloc_id, uint64_t size);

/* Reports that a block is freed. Call it before the id can be handed out again. Unknown and
 * unsampled ids change nothing. */
HEAPTAP_API void AHeapProfile_reportFree(uint32_t heap_id, uint64_t alloc_id);

/* The rest is no part of the API. With it, most frees make no call, and nothing does while the
 * process is idle. Define HEAPTAP_NO_INLINE for a binary that must also run on heapprofd's library,
 * or that refers to these functions weakly. */
#define HEAPTAP_FILTER_CELLS 24

/* A report of an allocation is needed unless the word is 0, and that of a free unless the id's cell
 * in the filter is 1. The filter starts with its number of cells and a factor for ids. */
#ifndef HEAPTAP_DISABLE
extern const uint32_t *const heaptap_inline_word;
extern const uint64_t *const *const heaptap_inline_filter;
#endif

#if defined(__GNUC__) && defined(__SIZEOF_INT128__) && !defined(HEAPTAP_DISABLE)
#include <heaptap/inline/heap_profile.h>
#endif

#pragma GCC visibility pop

#ifdef HEAPTAP_DISABLE
#include <heaptap/disabled/heap_profile.h>
#endif

#ifdef __cplusplus
}
#endif

#endif
