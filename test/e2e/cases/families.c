// Every malloc-family call is counted once, failed calls count nothing, errno survives.
// expect: each_call inuse_space 28000
// expect: each_call inuse_objects 7
// expect: first_size alloc_space 100
// expect: first_size inuse_space 0
// expect: grow inuse_space 50000
// expect: survivor inuse_space 777
// expect: fail alloc_space 0
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "site.h"

SITE void each_call(void)
{
    void *aligned;
    keep(malloc(1000));
    keep(calloc(20, 100));
    keep(realloc(keep(NULL), 3000));
    keep(reallocarray(NULL, 40, 100));
    keep(memalign(64, 5000));
    keep(aligned_alloc(8, 6000));
    if (posix_memalign(&aligned, 256, 7000) == 0)
        keep(aligned);
}

SITE void *first_size(void)
{
    return keep(malloc(100));
}
SITE void grow(void *block)
{
    keep(realloc(block, 50000));
}
SITE void *survivor(void)
{
    return keep(malloc(777));
}

SITE int fail(void *block, size_t huge)
{
    return !keep(malloc(huge)) + !keep(calloc(huge, 4)) + !keep(realloc(block, huge));
}

int main(void)
{
    errno = EDOM;
    each_call();
    grow(first_size());
    free(keep(malloc(10)));
    int kept = errno == EDOM;
    int refused = fail(survivor(), SIZE_MAX / 2);
    printf("errno kept %d, refused %d, ENOMEM %d\n", kept, refused, errno == ENOMEM);
}
