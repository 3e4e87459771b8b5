// Allocates in three stages. After each it prints a line and reads one, so that a test can cause a
// fault in between. The second stage allocates and frees as many blocks as the argument says, and
// counts them in the file `progress`.
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "site.h"

enum { BLOCK_SIZE = 100, KEPT = 1000 };

static inline __attribute__((always_inline)) void *allocate(void)
{
    errno = EDOM;
    void *block = keep(malloc(BLOCK_SIZE));
    if (!block || errno != EDOM)
        abort();
    return block;
}

SITE void first(void)
{
    for (int i = 0; i < KEPT; i++)
        allocate();
}

SITE void second(uint64_t count)
{
    int file = open("progress", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(uint64_t)) < 0)
        abort();

    volatile uint64_t *progress = mmap(NULL, sizeof *progress, PROT_WRITE, MAP_SHARED, file, 0);
    for (*progress = 0; *progress < count; ++*progress)
        free(allocate());
}

SITE void third(void)
{
    for (int i = 0; i < KEPT; i++)
        allocate();
}

static void announce(const char *stage)
{
    printf("%s %d\n", stage, getpid());
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv)
{
    first();
    announce("first");
    second(strtoull(argv[argc - 1], NULL, 10));
    announce("second");
    third();
    puts("done");
    return 7;
}
