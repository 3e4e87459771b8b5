// Each child of a raw clone() leaks 4 blocks of 1000 bytes: less than one interval in all.
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

SITE void in_child(void)
{
    keep(malloc(1000));
}

int main(void)
{
    for (int i = 0; i < 300; i++) {
        free(keep(malloc(50000))); // so that each child inherits a gap of its own
        if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
            for (int j = 0; j < 4; j++)
                in_child();
            _exit(0);
        }
        wait(NULL);
    }
}
