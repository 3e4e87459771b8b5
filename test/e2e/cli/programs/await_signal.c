// Prints "ready", waits for the signal whose number is its argument, and exits with 7.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "site.h"

SITE void after_signal(void)
{
    keep(malloc(5000));
}

int main(int argc, char **argv)
{
    sigset_t awaited;
    int received;

    sigemptyset(&awaited);
    sigaddset(&awaited, atoi(argv[argc - 1]));
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    puts("ready");
    fflush(stdout);

    sigwait(&awaited, &received);
    after_signal();
    return 7;
}
