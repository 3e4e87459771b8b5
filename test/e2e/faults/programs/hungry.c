// Makes the client ask for memory in every way that it can: for many live blocks, many frames, a
// second thread and a forked child. It aborts if an allocation fails or changes errno.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

enum { BLOCK_SIZE = 10, MANY = 20000, FEW = 100 };

SITE void *allocate(void)
{
    errno = EDOM;
    void *block = keep(malloc(BLOCK_SIZE));
    if (!block || errno != EDOM)
        abort();
    return block;
}

// Keeps every other one.
SITE void many_blocks(void)
{
    static void *blocks[MANY];

    for (int i = 0; i < MANY; i++)
        blocks[i] = allocate();
    for (int i = 0; i < MANY; i += 2)
        free(blocks[i]);
}

#define TIMES_8(call) call, call, call, call, call, call, call, call

SITE void many_frames(void)
{
    TIMES_8(TIMES_8(TIMES_8(allocate())));
    keep(NULL);
}

SITE void *in_thread(void *unused)
{
    for (int i = 0; i < FEW; i++)
        allocate();
    return keep(unused);
}

SITE void in_child(void)
{
    for (int i = 0; i < FEW; i++)
        allocate();
    keep(NULL);
}

int main(void)
{
    pthread_t thread;
    int status;

    many_blocks();
    many_frames();
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);

    if (fork() == 0) {
        in_child();
        return 0;
    }
    return wait(&status) > 0 && status == 0 ? 7 : 1;
}
