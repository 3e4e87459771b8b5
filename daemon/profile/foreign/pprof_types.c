#include "daemon/profile/foreign/pprof_types.h"

#include <string.h>

#include "daemon/base/memory.h"

enum { STANDARD_TYPES = 6 };

static const struct pprof_type TYPES[] = {
    // Go, pprof, Node and heaptap
    {"alloc_objects", ALLOC_OBJECTS},
    {"alloc_space", ALLOC_SPACE},
    {"inuse_objects", INUSE_OBJECTS},
    {"inuse_space", INUSE_SPACE},
    {"objects", INUSE_OBJECTS},
    {"space", INUSE_SPACE},
    // heapprofd, for malloc, a custom heap and Android's Java heap
    {"Total malloc count", ALLOC_OBJECTS},
    {"Total malloc size", ALLOC_SPACE},
    {"Unreleased malloc count", INUSE_OBJECTS},
    {"Unreleased malloc size", INUSE_SPACE},
    {"Total count", ALLOC_OBJECTS},
    {"Total size", ALLOC_SPACE},
    {"Unreleased count", INUSE_OBJECTS},
    {"Unreleased size", INUSE_SPACE},
    {"Total allocation count", ALLOC_OBJECTS},
    {"Total allocation size", ALLOC_SPACE},
    // Java. Its types that end in "_objects" count samples and not objects, so they are not here.
    {"alloc_in_new_tlab_bytes", ALLOC_SPACE},
    {"alloc_outside_tlab_bytes", ALLOC_SPACE, true},
    {"alloc_sample_bytes", ALLOC_SPACE},
    {"allocations", ALLOC_SPACE},
    // .NET
    {"alloc_samples", ALLOC_OBJECTS},
    {"alloc_size", ALLOC_SPACE},
    {"alloc-samples", ALLOC_OBJECTS},
    {"alloc-size", ALLOC_SPACE},
    {"alloc-space", ALLOC_SPACE},
    {"inuse-objects", INUSE_OBJECTS},
    {"inuse-space", INUSE_SPACE},
};

const struct pprof_type *pprof_type_find(const char *name, const char *unit)
{
    for (const struct pprof_type *type = TYPES; type < TYPES + COUNT_OF(TYPES); type++) {
        bool is_space = type->column == ALLOC_SPACE || type->column == INUSE_SPACE;
        if (strcmp(name, type->name) == 0 && strcmp(unit, is_space ? "bytes" : "count") == 0)
            return type;
    }
    return NULL;
}

bool pprof_type_is_standard(const struct pprof_type *type)
{
    return type < TYPES + STANDARD_TYPES;
}
