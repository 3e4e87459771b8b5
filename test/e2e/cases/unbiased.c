// Bytes and counts are estimated without bias, whatever sizes are mixed at whatever rhythm.
// Each tolerance is at least five standard deviations.
// interval: 65536
// expect: tiny alloc_space 320000000 8%
// expect: tiny alloc_objects 20000000 8%
// expect: near_interval alloc_space 1200000000 3%
// expect: near_interval alloc_objects 20000 3%
// expect: large alloc_space 5242880000 1%
// expect: kept inuse_space 100000000 13%
// expect: tiny inuse_space 0
#include <stdlib.h>

#include "site.h"

SITE void tiny(void)
{
    free(keep(malloc(16)));
}
SITE void near_interval(void)
{
    free(keep(malloc(60000)));
}
SITE void large(void)
{
    free(keep(malloc(262144)));
}
SITE void kept(void)
{
    keep(malloc(5000));
}

int main(void)
{
    for (int round = 0; round < 20000; round++) {
        large();
        for (int i = 0; i < 1000; i++)
            tiny();
        near_interval();
        kept();
    }
}
