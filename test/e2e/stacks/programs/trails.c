// Stacks that end at one address, or hold the same words, and yet differ further out. What a walk
// remembers of the last one must not be taken for the next.
#include <alloca.h>
#include <stdint.h>
#include <stdlib.h>

#include "site.h"

typedef void step(unsigned path, int level);

static step *const STEPS[4];

#define GO_ON()                                            \
    do {                                                   \
        if (level > 0)                                     \
            STEPS[path % 4](path / 4, level - 1);          \
        else                                               \
            free(keep(malloc(100)));                       \
        __asm__ volatile("" : : "r"(__LINE__) : "memory"); \
    } while (0)

SITE static void one_twin(unsigned path, int level)
{
    GO_ON();
}

SITE static void other_twin(unsigned path, int level)
{
    GO_ON();
}

// Neither writes to its room, so the return addresses of earlier stacks stay there.
SITE static void roomy(unsigned path, int level)
{
    char room[64];

    __asm__ volatile("" : : "r"(room));
    GO_ON();
}

SITE static void elastic(unsigned path, int level)
{
    __asm__ volatile("" : : "r"(alloca(16 + path % 7 * 16)));
    GO_ON();
}

static step *const STEPS[4] = {one_twin, other_twin, roomy, elastic};

// Each path differs from the last in one step, or in its length.
int main(void)
{
    uint32_t random = 1;
    unsigned path = 0;

    for (int i = 0; i < 20000; i++) {
        random = random * 1664525 + 1013904223;
        path ^= 1U << (random >> 28);
        STEPS[0](path, 6 + (random >> 20) % 16 / 13);
    }
    return 0;
}
