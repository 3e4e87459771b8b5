// What each of a pprof file's sample types measures. Every profiler has its own names for them.
#pragma once

#include <stdbool.h>

// Each column of counts is followed by its column of bytes.
enum pprof_column { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, PPROF_COLUMNS };

struct pprof_type {
    const char *name;
    enum pprof_column column;
    // Java counts the objects that it allocates outside a thread's buffer apart from the others.
    // This type adds to its column, where any other is left out if the column has one already.
    bool is_remainder;
};

// NULL if it says nothing of a heap.
const struct pprof_type *pprof_type_find(const char *name, const char *unit);

// Whether it has Go's name. Only then does a period of one byte mean that every block was counted.
bool pprof_type_is_standard(const struct pprof_type *type);
