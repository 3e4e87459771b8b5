// A single-threaded program stays single-threaded, has no child it did not start, and
// keeps its signal handling: sandboxes and process supervisors depend on all three.
// expect: leak inuse_space 4242
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "site.h"

SITE void leak(void)
{
    keep(malloc(4242));
}

int main(void)
{
    leak();
    int threads = 0, handled = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));)
        threads += task->d_name[0] != '.';
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action;
        handled += sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL;
        handled += sigismember(&blocked, number) == 1;
    }
    printf("threads %d, children %d, changed signals %d\n", threads,
           waitpid(-1, NULL, WNOHANG) != -1, handled);
}
