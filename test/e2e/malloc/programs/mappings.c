// Anonymous mappings that are trimmed, split, replaced and moved. Sizes are in units of 64 KiB.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "site.h"

static const size_t UNIT = 65536;

static inline __attribute__((always_inline)) char *anonymous(void *place, size_t units)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0);
    return keep(mmap(place, units * UNIT, PROT_READ | PROT_WRITE, flags, -1, 0));
}

SITE void trimmed(void)
{
    char *start = anonymous(NULL, 10);
    munmap(start, UNIT);
    munmap(start + 8 * UNIT, 2 * UNIT);
}

SITE void split(void)
{
    char *start = anonymous(NULL, 10);
    munmap(start + 2 * UNIT, UNIT);
    munmap(start + 5 * UNIT, UNIT);
    munmap(start + UNIT, 3 * UNIT);
}

SITE char *covered(void)
{
    return anonymous(NULL, 10);
}

SITE void covering(char *place, int file)
{
    anonymous(place + UNIT, 2);
    keep(mmap(place + 5 * UNIT, UNIT, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0));
}

SITE char *before_move(void)
{
    return anonymous(NULL, 4);
}

SITE void moved(char *start)
{
    keep(mremap(start, 4 * UNIT, 100 * UNIT, MREMAP_MAYMOVE));
}

SITE int refused(void)
{
    char *start = anonymous(NULL, 3);
    return (munmap(start + 1, UNIT) < 0) + (mremap(start, 3 * UNIT, 0, 0) == MAP_FAILED) +
           (anonymous(NULL, (size_t)1 << 44) == MAP_FAILED && errno == ENOMEM);
}

SITE void not_ours(int file)
{
    keep(malloc(1000 * UNIT));
    keep(mremap(mmap(NULL, UNIT, PROT_READ, MAP_PRIVATE, file, 0), UNIT, 2 * UNIT, MREMAP_MAYMOVE));
}

// The threads get each other's addresses as soon as they are unmapped.
SITE void *churn(void *unused)
{
    for (int i = 0; i < 2000; i++)
        munmap(mremap(anonymous(NULL, 1), UNIT, 2 * UNIT, MREMAP_MAYMOVE), 2 * UNIT);
    anonymous(NULL, 1);
    return unused;
}

int main(int argc, char **argv)
{
    int file = open(argv[argc - 1], O_RDONLY);
    pthread_t threads[3];

    trimmed();
    split();
    covering(covered(), file);
    moved(before_move());
    not_ours(file);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("refused %d\n", refused());
}
