// Leaks one block of 24 bytes from 100 frames down. Exits with 1 if the loader treats it as setuid.
#include <stdlib.h>
#include <sys/auxv.h>

#include "site.h"

SITE void *descend(int levels)
{
    return keep(levels > 1 ? descend(levels - 1) : malloc(24));
}

int main(void)
{
    descend(100);
    return getauxval(AT_SECURE) != 0;
}
