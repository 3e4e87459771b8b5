// With -DLIBRARY, C23's sized frees as a library that never calls free(). Otherwise, their user.
#include <stdlib.h>

#include "site.h"

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

#ifdef LIBRARY
void __libc_free(void *block);

void free_sized(void *block, size_t size)
{
    __libc_free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    __libc_free(block);
}
#else
int main(void)
{
    void *plain = keep(malloc(100));
    void *aligned = keep(aligned_alloc(64, 640));

    keep(malloc(7));
    free_sized(plain, 100);
    free_aligned_sized(aligned, 64, 640);
}
#endif
