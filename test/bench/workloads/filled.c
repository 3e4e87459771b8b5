// filled BYTES [freed]: fills that much memory with blocks of 100 bytes, and with "freed" then
// frees nine in ten of them in no order. It prints its pid. From an empty line of input, it maps,
// touches and unmaps a page about 4,000 times a second until the next one, and then prints the
// nanoseconds that the slowest turn took.
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 100, CHUNK = 112 };

static void *volatile last;

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *new_block(void)
{
    void **block = malloc(BLOCK);

    *block = last;
    return last = block;
}

static void fill_and_free(size_t count)
{
    void **blocks = calloc(count, sizeof *blocks);
    unsigned seed = 1;

    for (size_t i = 0; i < count; i++) {
        size_t other = (size_t)rand_r(&seed) % (i + 1);
        blocks[i] = blocks[other];
        blocks[other] = new_block();
    }
    for (size_t i = count / 10; i < count; i++)
        free(blocks[i]);
    last = blocks; // To free it would empty the fastbins.
}

static int64_t slowest_turn(void)
{
    struct pollfd input = {STDIN_FILENO, POLLIN};
    int64_t slowest = 0;

    while (ppoll(&input, 1, &(struct timespec){.tv_nsec = 200000}, NULL) == 0) {
        int64_t start = now();
        char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *(volatile char *)page = 1;
        munmap(page, 1);
        int64_t took = now() - start;
        slowest = took > slowest ? took : slowest;
    }
    return slowest;
}

int main(int argc, char **argv)
{
    size_t count = strtoull(argv[1], NULL, 10) / CHUNK;
    char byte;

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    if (argc > 2)
        fill_and_free(count);
    for (size_t i = 0; argc == 2 && i < count; i++)
        new_block();
    printf("%d\n", getpid());

    while (read(STDIN_FILENO, &byte, 1) == 1) {
        int64_t slowest = slowest_turn();
        if (read(STDIN_FILENO, &byte, 1) == 1)
            printf("%lld\n", (long long)slowest);
    }
    return 0;
}
