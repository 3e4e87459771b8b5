/* The C library's allocators, with a name for each block, and exact figures for each name. Link
 * heaptap-memtrack. Any thread may call any function.
 *
 * Names compare by content and need not outlive the call. NULL and "" stand for "(unnamed)". The
 * allocators work whether or not tracking is on, and return and fail as the C library's do. */
#ifndef HEAPTAP_NAMED_H
#define HEAPTAP_NAMED_H

#include <heaptap/heaptap.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* A field that is zero comes from HEAPTAP_MEMTRACK_DEST or HEAPTAP_MEMTRACK_LIMIT. */
struct heaptap_named_options {
    /* Of the last dump: "stdout", "stderr", "none", or "file:PATH", in which %p is the process id
     * and %h the host's name. */
    const char *destination;

    /* When this many bytes are live, the process dumps and aborts. */
    uint64_t limit;
};

/* Turns tracking on, from zero, if there is a destination or a limit. `options` may be NULL. A bad
 * value gets a line on standard error and is ignored. Calls nest: only the first has any effect,
 * and the cleanup that matches it writes the dump and turns tracking off. */
void heaptap_named_init(const struct heaptap_named_options *options);
void heaptap_named_cleanup(void);

bool heaptap_named_is_enabled(void);

/* The figures of one name, or with NULL of all together. All are zero when tracking is off. */
struct heaptap_totals heaptap_named_totals(const char *name);

/* Writes the total, then each name by falling peak size; nothing when tracking is off. */
void heaptap_named_dump(FILE *stream);

void *heaptap_named_malloc(size_t size, const char *name);
void *heaptap_named_calloc(size_t count, size_t size, const char *name);
int heaptap_named_posix_memalign(void **block, size_t boundary, size_t size, const char *name);
char *heaptap_named_strdup(const char *text, const char *name);
char *heaptap_named_strndup(const char *text, size_t most, const char *name);
void heaptap_named_free(void *block);

/* These move the block to `name`. If they fail, the block and its record are as they were. */
void *heaptap_named_realloc(void *block, size_t size, const char *name);
int heaptap_named_posix_memalign_realloc(void **block, size_t boundary, size_t size,
                                         const char *name);

/* Unmapping the start of a mapping drops its whole record, and unmapping another part nothing. */
void *heaptap_named_mmap(void *address, size_t length, int protection, int flags, int fd,
                         off_t offset, const char *name);
int heaptap_named_munmap(void *address, size_t length);

/* For memory from elsewhere: call one after getting it, and the other before giving it back. */
void heaptap_named_allocated(void *block, size_t size, const char *name);
void heaptap_named_releasing(void *block);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
