// Writes pprof files: gzipped, symbolized, and labelled with `heap`, `pid`, `thread` and `tag`.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "daemon/profile/profile.h"

// What to write for one site. Values may be negative in a difference. They are rounded to whole
// numbers in a way that keeps the totals, and a row that comes to nothing is left out.
struct pprof_sample {
    uint32_t site;
    double allocated_bytes, allocated_blocks;
    double inuse_bytes, inuse_blocks;
};

// The sample type that a viewer shows first.
enum pprof_type {
    PPROF_INUSE_SPACE,
    PPROF_INUSE_OBJECTS,
    PPROF_ALLOC_SPACE,
    PPROF_ALLOC_OBJECTS,
};

struct pprof_content {
    const struct pprof_sample *samples;
    size_t sample_count;
    enum pprof_type default_type;
    bool inuse_is_peak;    // said in a comment, by which the file reads back as a peak
    bool lacks_inuse;      // even if the profile has such figures
    const char *only_type; // if not NULL, the file has only the default type, under this name
    uint64_t time;         // nanoseconds since 1970; 0 for the end of the profile
    uint64_t duration;     // the nanoseconds up to that time that a difference covers; otherwise 0
    // The writer adds comments of its own: the profile's notes, and that there are several heaps.
    const char *const *comments;
    size_t comment_count;
};

// Returns 0, or a negative errno if a write failed. The stream stays open.
int pprof_write(FILE *stream, const struct profile *profile, const struct pprof_content *content);

// Copies a file that pprof_write() made, and gives it another time. It returns the same.
int pprof_copy_with_time(FILE *stream, const void *file, size_t size, size_t unpacked_size,
                         uint64_t time);
