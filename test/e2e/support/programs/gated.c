// gated SIZE [ENDING]: prints, holds 1 MB for a while in spike(), and leaks SIZE bytes in leaky().
// The ending is "exec" of true, "kill", or "twins" for a child that does the same.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

enum { BLOCKS = 10000, BLOCK_SIZE = 100 };

static void *blocks[BLOCKS];

static SITE void spike(void)
{
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(BLOCK_SIZE);
    keep(blocks);
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    explicit_bzero((void *)blocks, sizeof blocks);
}

static SITE void leaky(size_t size)
{
    keep(size ? malloc(size) : NULL);
}

int main(int argc, char **argv)
{
    const char *ending = argc > 2 ? argv[2] : "";

    if (strcmp(ending, "twins") == 0 && fork() > 0)
        wait(NULL);
    spike();
    leaky(strtoul(argv[1], NULL, 10));
    puts("done");

    if (strcmp(ending, "exec") == 0)
        execlp("true", "true", NULL);
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    return 0;
}
