// A process killed right after it allocates, as by the OOM killer, loses nothing.
// expect: last_words inuse_space 3000000
#include <signal.h>
#include <stdlib.h>

#include "site.h"

SITE void last_words(void)
{
    for (int i = 0; i < 30; i++)
        keep(malloc(100000));
}

int main(void)
{
    last_words();
    raise(SIGKILL);
}
