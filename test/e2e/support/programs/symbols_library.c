// A library in which one exported and one private function allocate. RENAME makes another build of
// it, with the same code at the same addresses but other names.
#include <stdlib.h>

#include "site.h"

#ifdef RENAME
#define library_inlined impostor_inlined
#define library_private impostor_private
#define library_export impostor_export
#endif

static inline __attribute__((always_inline)) void *library_inlined(size_t size)
{
    return keep(malloc(size));
}

static SITE void *library_private(size_t size)
{
    return keep(library_inlined(size));
}

void *library_export(size_t size);
void *library_export(size_t size)
{
    return keep(library_private(size));
}
