// Prints "ready". After a line of input it leaves 20,000,000 freed bytes resident, between blocks
// of pin_holes, and prints "done". It exits at the end of its input. With an argument, it lets only
// root read its memory.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "site.h"

enum { PINS = 2000, HOLE = 10000, PIN = 400 };

SITE void *pin_holes(void)
{
    return keep(memset(keep(malloc(PIN)), 1, PIN));
}

static void make_holes(void)
{
    static void *holes[PINS];

    for (int i = 0; i < PINS; i++) {
        holes[i] = keep(memset(keep(malloc(HOLE)), 1, HOLE));
        pin_holes();
    }
    for (int i = 0; i < PINS; i++)
        free(holes[i]);
}

int main(int argc, char **argv)
{
    char line[16];

    (void)argv;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, argc == 1, 0, 0, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    if (fgets(line, sizeof line, stdin))
        make_holes();
    puts("done");
    while (fgets(line, sizeof line, stdin))
        continue;
    return 0;
}
