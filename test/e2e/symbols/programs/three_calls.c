// One function calls malloc in three places, and its neighbour in one.
#include <stdlib.h>

#include "site.h"

static SITE void thrice(void)
{
    keep(malloc(1000));
    keep(malloc(2000));
    keep(malloc(4000));
}

static SITE void once(void)
{
    keep(malloc(8000));
}

int main(void)
{
    thrice();
    once();
    return 0;
}
