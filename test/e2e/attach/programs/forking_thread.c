// One thread allocates while another forks children that use the loader. At the end of its input it
// prints how many of them failed.
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

static void *allocate(void *unused)
{
    while (usleep(100) == 0)
        free(keep(malloc(9)));
    return unused;
}

int main(void)
{
    int failures = 0;
    int status;

    pthread_create(&(pthread_t){0}, NULL, allocate, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) == 0) {
        if (fork() == 0) {
            alarm(60);
            _exit(!dlopen("libm.so.6", RTLD_NOW));
        }
        while (waitpid(-1, &status, WNOHANG) > 0)
            failures += status != 0;
    }
    while (wait(&status) > 0)
        failures += status != 0;
    printf("%d\n", failures);
    return 0;
}
