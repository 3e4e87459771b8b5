/* The names of UCX's memtrack, for code that is written to it and built without libucs. */
#ifndef HEAPTAP_UCX_MEMTRACK_H
#define HEAPTAP_UCX_MEMTRACK_H

#include <heaptap/named.h>
#include <limits.h>

#define ucs_malloc heaptap_named_malloc
#define ucs_calloc heaptap_named_calloc
#define ucs_realloc heaptap_named_realloc
#define ucs_posix_memalign heaptap_named_posix_memalign
#define ucs_posix_memalign_realloc heaptap_named_posix_memalign_realloc
#define ucs_strdup heaptap_named_strdup
#define ucs_strndup heaptap_named_strndup
#define ucs_free heaptap_named_free
#define ucs_mmap heaptap_named_mmap
#define ucs_munmap heaptap_named_munmap
#define ucs_memtrack_allocated heaptap_named_allocated
#define ucs_memtrack_releasing heaptap_named_releasing
#define ucs_memtrack_cleanup heaptap_named_cleanup
#define ucs_memtrack_is_enabled heaptap_named_is_enabled
#define ucs_memtrack_dump heaptap_named_dump

typedef struct ucs_memtrack_entry {
    size_t size, peak_size;
    unsigned count, peak_count;
    __extension__ char name[0];
} ucs_memtrack_entry_t;

static inline void ucs_memtrack_init(void)
{
    heaptap_named_init(NULL);
}

static inline void ucs_memtrack_total(ucs_memtrack_entry_t *total)
{
    struct heaptap_totals all = heaptap_named_totals(NULL);

    total->size = all.bytes;
    total->peak_size = all.peak_bytes;
    total->count = all.blocks < UINT_MAX ? (unsigned)all.blocks : UINT_MAX;
    total->peak_count = all.peak_blocks < UINT_MAX ? (unsigned)all.peak_blocks : UINT_MAX;
}

#endif
