/* The C calls of CPython's tracemalloc, for any program: blocks are tracked by domain and address,
 * and each remembers the stack that allocated it. Link heaptap-memtrack. Any thread may call. */
#ifndef HEAPTAP_TRACK_H
#define HEAPTAP_TRACK_H

#include <heaptap/heaptap.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Turns tracking on, keeping `depth` frames of each block from now on. Returns 0, or -1 unless
 * `depth` is from 1 to 512. */
int heaptap_track_start(uint32_t depth);

/* Turns it off, and forgets every block. */
void heaptap_track_stop(void);

/* Returns 0, -1 if there is no room for the record, or -2 if tracking is off. Tracking a live block
 * again replaces its size and stack. */
int heaptap_track(unsigned domain, uintptr_t address, size_t size);

/* Returns -2 if tracking is off, and otherwise 0, for an unknown block too. */
int heaptap_untrack(unsigned domain, uintptr_t address);

/* Returns the block's frames, innermost first, for heaptap_describe_frame(), and sets `*count`.
 * They last as long as the process. NULL and 0 if tracking is off or the block is unknown. */
const heaptap_frame *heaptap_get_traceback(unsigned domain, uintptr_t address, uint32_t *count);

/* The domain's exact heap, "domain.N", for heaptap_get_totals() and the like. 0 before its first
 * block. */
uint32_t heaptap_domain_heap(unsigned domain);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
