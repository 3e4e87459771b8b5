// Low descriptor numbers belong to the program, and a daemonising program that closes
// every descriptor and reuses the numbers is neither disturbed nor lost from the profile.
// transports: ring
// expect: after_close inuse_space 1000000
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "site.h"

enum { PIPES = 200 };

SITE void after_close(void)
{
    for (int i = 0; i < 1000; i++)
        keep(malloc(1000));
}

enum { CLOSE_RANGE = 436 }; // an older glibc has no name for it

int main(void)
{
    free(keep(malloc(1)));
    int first = open("/dev/null", O_RDONLY), ends[PIPES][2], intact = 0;
    if (syscall(CLOSE_RANGE, 3, ~0U, 0) != 0)
        return 1;
    for (int i = 0; i < PIPES; i++)
        if (pipe(ends[i]) != 0 || write(ends[i][1], "mine", 4) != 4)
            return 1;
    after_close();
    for (int i = 0; i < PIPES; i++) {
        int waiting = -1;
        ioctl(ends[i][0], FIONREAD, &waiting);
        intact += waiting == 4;
    }
    printf("first descriptor %d, intact pipes %d\n", first, intact);
}
