// new_stacks COUNT SIZE: allocates and frees that many blocks, each from a stack of its own.
#include <stdio.h>
#include <stdlib.h>

#include "site.h"

enum { LEVELS = 30 };

static size_t size;
static volatile int turns;

SITE void branch(unsigned long path, int level)
{
    if (level == 0) {
        void *volatile block = malloc(size);
        free(block);
    } else if (path & 1) {
        branch(path >> 1, level - 1);
        turns++;
    } else {
        branch(path >> 1, level - 1);
        turns--;
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 1;
    size = strtoul(argv[2], NULL, 10);
    for (unsigned long left = strtoul(argv[1], NULL, 10); left > 0; left--)
        branch(left * 2654435761U, LEVELS);
    puts("done");
    return 7;
}
