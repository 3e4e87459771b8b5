#include "daemon/profile/heap_names.h"

#include <string.h>

#include "common/record.h"
#include "daemon/base/memory.h"

// Extensions choose the numbers of their own domains. These get their blocks from malloc.
static const char *const PYTHON_DOMAINS[][2] = {
    {"python.numpy", "numpy's arrays"},
    {"python.424242", "pandas's hash tables"},
};

bool heap_is_mallocs(const char *name)
{
    static const char *const allocators[] = {"libc.malloc", "jemalloc", "mimalloc", "tcmalloc"};

    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (strcmp(name, allocators[i]) == 0)
            return true;
    return false;
}

bool heap_is_total(const char *name)
{
    return strcmp(name, PYTHON_TOTAL) == 0;
}

bool heap_is_in_total(const char *name)
{
    return heap_is_mallocs(name) || strcmp(name, "python") == 0 ||
           (heap_describe(name) && !heap_is_total(name));
}

const char *heap_describe(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(PYTHON_DOMAINS); i++)
        if (strcmp(name, PYTHON_DOMAINS[i][0]) == 0)
            return PYTHON_DOMAINS[i][1];
    return heap_is_total(name) ? "objects, arrays and malloc's blocks, each counted once" : NULL;
}
