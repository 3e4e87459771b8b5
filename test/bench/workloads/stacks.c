// Allocates one block from each of 10^DIGITS call stacks, in at least three seconds. Each digit of
// a number picks a function, and four more frames follow, so few nodes of the call tree are shared.
#include <stdlib.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

enum { TAIL_FRAMES = 4, PAUSES = 100, PAUSE_US = 30000 };

typedef void step(long number, int digits);

static void *volatile last_block;
static step *const STEPS[10];

static FRAME void allocate(int frames)
{
    if (frames > 1)
        allocate(frames - 1);
    else
        last_block = malloc(64);
    NO_TAIL_CALL();
}

#define STEP(digit)                                         \
    static FRAME void step_##digit(long number, int digits) \
    {                                                       \
        if (digits > 1)                                     \
            STEPS[number % 10](number / 10, digits - 1);    \
        else                                                \
            allocate(TAIL_FRAMES);                          \
        __asm__ volatile("" : : "r"(digit));                \
    }

// clang-format off
STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8) STEP(9)

static step *const STEPS[10] = {step_0, step_1, step_2, step_3, step_4,
                                step_5, step_6, step_7, step_8, step_9};
// clang-format on

int main(int argc, char **argv)
{
    int digits = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2;
    long count = 1;

    for (int i = 0; i < digits; i++)
        count *= 10;
    for (long number = 0; number < count; number++) {
        STEPS[number % 10](number / 10, digits);
        if (number * PAUSES % count == 0)
            usleep(PAUSE_US);
    }
    return 0;
}
