/* A checker of allocations by memory type, with the signatures of OFED's memtrack, for user space.
 * Link heaptap-memtrack. Any thread may call any function, and nothing needs starting.
 *
 * Findings go to standard error and into the recording of a session, and the program goes on. */
#ifndef HEAPTAP_CHECKER_H
#define HEAPTAP_CHECKER_H

#include <heaptap/heaptap.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum {
    MEMTRACK_KMALLOC,
    MEMTRACK_VMALLOC,
    MEMTRACK_KMEM_OBJ,
    MEMTRACK_NUM_OF_MEMTYPES
} memtrack_memtype_t;

/* Call one after allocating, and the other before freeing. Address 0 is ignored, as is `flags`.
 * `file` may be NULL, and need not outlive the call. */
void memtrack_alloc(memtrack_memtype_t type, unsigned long address, unsigned long size,
                    const char *file, unsigned long line, int flags);
void memtrack_free(memtrack_memtype_t type, unsigned long address, const char *file,
                   unsigned long line);

#define MEMTRACK_ALLOC(type, block, size) \
    memtrack_alloc(type, (unsigned long)(block), size, __FILE__, __LINE__, 0)
#define MEMTRACK_FREE(type, block) memtrack_free(type, (unsigned long)(block), __FILE__, __LINE__)

/* In a mask, a type is the bit 1 << type. */
#define HEAPTAP_CHECKER_ALL_TYPES ((1u << MEMTRACK_NUM_OF_MEMTYPES) - 1)

struct heaptap_checker_options {
    unsigned tracked; /* calls for other types are ignored */
    unsigned strict;  /* types that are also checked for overlaps */
    uint64_t fail_one_in;
    uint64_t seed;
};

/* Replaces the options, which at first come from HEAPTAP_MEMTRACK_TRACKED, _STRICT, _FAIL_ONE_IN
 * and _SEED. A type that is no longer tracked forgets its blocks. Returns 0, -EINVAL or -ENOMEM. */
int heaptap_checker_configure(const struct heaptap_checker_options *options);

/* True for one call in `fail_one_in` on average, in an order that the seed decides. */
bool heaptap_checker_should_fail(void);

/* All are zero for an invalid type. */
struct heaptap_totals heaptap_checker_totals(memtrack_memtype_t type);

/* Makes a finding of each live block, and returns how many there were. It runs at exit, unless the
 * program has called it. */
uint64_t heaptap_checker_list_leaks(void);

/* The findings so far, listed leaks included. */
uint64_t heaptap_checker_count_findings(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
