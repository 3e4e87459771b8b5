// Allocates in a parent and its children.
//
//   children          waits for a child that only forks, then for one that also execs
//   children orphan   leaves a child that allocates once its parent is gone
//   children linger   prints the pid of a child that has allocated, and stays until it is killed
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

SITE void in_parent(void)
{
    keep(malloc(1000));
}

SITE void after_fork(void)
{
    keep(malloc(2000));
}

SITE void after_exec(void)
{
    keep(malloc(3000));
}

SITE void in_orphan(void)
{
    keep(malloc(4000));
}

static void run_children(char *self)
{
    if (fork() == 0) {
        after_fork();
        _exit(0);
    }
    wait(NULL);

    if (fork() == 0) {
        execl(self, self, "exec", NULL);
        _exit(1);
    }
    wait(NULL);
}

static void leave_orphan(void)
{
    pid_t parent = getpid();
    if (fork() != 0)
        return;

    while (getppid() == parent)
        usleep(1000);
    // Long enough that a recorder that does not wait would miss the block.
    usleep(200000);
    in_orphan();
}

static void leave_survivor(void)
{
    int allocated[2];
    char byte;

    if (pipe(allocated) != 0)
        abort();
    pid_t child = fork();
    if (child == 0) {
        after_fork();
        closefrom(0);
        pause();
    }

    close(allocated[1]);
    if (read(allocated[0], &byte, 1) == 0)
        printf("%d\n", child);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    if (strcmp(mode, "exec") == 0) {
        after_exec();
        return 0;
    }

    in_parent();
    if (strcmp(mode, "orphan") == 0)
        leave_orphan();
    else if (strcmp(mode, "linger") == 0)
        leave_survivor();
    else
        run_children(argv[0]);
}
