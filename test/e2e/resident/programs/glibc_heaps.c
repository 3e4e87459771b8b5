// glibc_heaps STEP...: shapes its heap by the named steps, and prints one line of JSON with what it
// knows: mallinfo's totals, and the blocks that it holds. For each line of input it then calls
// malloc_trim(0), and prints how many resident bytes that gave back.
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "site.h"

enum { KIB = 1 << 10, MIB = 1 << 20, MOST_BLOCKS = 1 << 20 };

static void *held[MOST_BLOCKS];
static atomic_size_t held_count;
static uintptr_t foreign_start, foreign_end;
static sem_t thread_is_done;

static unsigned draw(unsigned *seed, unsigned limit)
{
    return (unsigned)rand_r(seed) % limit;
}

static void **hold(void *block)
{
    void **slot = &held[held_count++];

    *slot = keep(memset(block, 0x5a, malloc_usable_size(block)));
    return slot;
}

static void drop(void **slot)
{
    free(*slot);
    *slot = NULL;
}

// Blocks of all the sizes that arenas serve, of which two in three are freed again.
static void mixed(void)
{
    static atomic_uint seeds;
    unsigned seed = ++seeds;
    void **slots[3000];

    for (int i = 0; i < 3000; i++)
        slots[i] = hold(i % 50 ? malloc(1 + draw(&seed, i % 10 ? (i % 2 ? 120 : 1200) : 30000))
                               : memalign(256, 1000));
    for (int i = 0; i < 3000; i++)
        if (draw(&seed, 3))
            drop(slots[i]);
}

// More than one heap of a thread's arena can hold.
static void many_heaps(void)
{
    for (int i = 0; i < 700; i++)
        hold(malloc((size_t)100 * KIB));
}

// 200 blocks of 2,000 bytes, each after a freed one of 50,000.
static void pins(void)
{
    void **buffers[200];

    for (int i = 0; i < 200; i++) {
        buffers[i] = hold(malloc(50000));
        hold(malloc(2000));
    }
    for (int i = 0; i < 200; i++)
        drop(buffers[i]);
}

// A live block, 5 MB that are free, and a chunk in the tcache that keeps them from the top.
static void cached_pin(void)
{
    void **buffers[100];

    hold(malloc(2000));
    for (int i = 0; i < 100; i++)
        buffers[i] = hold(malloc(50000));
    drop(hold(malloc(1000)));
    for (int i = 0; i < 100; i++)
        drop(buffers[i]);
}

// Frees three in four of 100,000 small blocks, in no order. The others link to each other.
static void long_fastbin(void)
{
    enum { COUNT = 100000 };
    void **first = &held[held_count];
    unsigned seed = 1;

    for (int i = 0; i < COUNT; i++)
        hold(malloc(100));
    for (int i = 0; i < COUNT; i++) {
        void **other = &first[draw(&seed, (unsigned)i + 1)], *block = first[i];
        first[i] = *other;
        *other = block;
    }
    for (int i = 0; i < COUNT; i++) {
        if (i % 4)
            drop(&first[i]);
        else if (i)
            *(void **)first[i] = first[i - 4];
    }
}

// Between them lie the program's own pages, which the kernel merges with theirs.
static void mapped(void)
{
    for (size_t alignment = 16; alignment <= MIB; alignment *= 2) {
        hold(memalign(alignment, (size_t)300 * KIB));
        void *resized = memalign(alignment, (size_t)600 * KIB);
        hold(realloc(resized, (alignment & 0x55555555 ? (size_t)3000 : 200) * KIB));
        memset(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
               8192);
    }
}

static void untouched(void)
{
    held[held_count++] = keep(memset(calloc(256, MIB), 1, MIB));
}

static void foreign(void)
{
    char *memory = memset(sbrk(MIB + 24), 1, MIB + 24);

    foreign_start = (uintptr_t)memory;
    foreign_end = foreign_start + MIB + 24;
}

static void block_break(void)
{
    uintptr_t page = (uintptr_t)getpagesize(), end = ((uintptr_t)sbrk(0) + page - 1) & -page;

    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (mmap((void *)end, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
        MAP_FAILED)
        abort();
}

static void trim(void)
{
    malloc_trim(0);
}

// Drops a page of chunks, as if it had been swapped out.
static void lose_page(void)
{
    uintptr_t page = (uintptr_t)getpagesize();
    void **first = &held[held_count];

    for (int i = 0; i < 10000; i++)
        hold(malloc(200));
    char *middle = (char *)first[5000] - (uintptr_t)first[5000] % page;
    for (int i = 0; i < 10000; i++)
        if ((char *)first[i] + 208 > middle && (char *)first[i] < middle + page + 16)
            first[i] = NULL;
    madvise(middle, page, MADV_DONTNEED);
}

// Holds 50,000 blocks that average 600 bytes, and keeps replacing them.
static void churn(void)
{
    enum { COUNT = 50000 };
    void **blocks = calloc(COUNT, sizeof *blocks);
    unsigned seed = 1;

    for (uint64_t turn = 0;; turn++) {
        void **slot = &blocks[turn < COUNT ? turn : draw(&seed, COUNT)];
        size_t size = 1 + draw(&seed, 1200);
        free(*slot);
        *slot = keep(memset(malloc(size), 1, size));
        if (turn == COUNT)
            sem_post(&thread_is_done);
    }
}

static const struct step {
    const char *name;
    void (*take)(void);
} STEPS[] = {
    {"mixed", mixed},         {"many_heaps", many_heaps},     {"pins", pins},
    {"mapped", mapped},       {"long_fastbin", long_fastbin}, {"cached_pin", cached_pin},
    {"untouched", untouched}, {"block_break", block_break},   {"foreign", foreign},
    {"trim", trim},           {"lose_page", lose_page},       {"churn", churn},
};

static void *take_and_stay(void *step)
{
    ((const struct step *)step)->take();
    sem_post(&thread_is_done);
    for (;;)
        pause();
}

// A name that starts with "@" is taken in a new thread.
static void take(const char *name)
{
    const struct step *step = STEPS;
    pthread_t thread;

    while (strcmp(step->name, name + (*name == '@')) != 0)
        step++;
    if (*name != '@') {
        step->take();
        return;
    }
    pthread_create(&thread, NULL, take_and_stay, (void *)step);
    sem_wait(&thread_is_done);
}

static long anonymous_bytes(void)
{
    static char text[4096];
    int file = open("/proc/self/smaps_rollup", O_RDONLY);

    text[read(file, text, sizeof text - 1)] = '\0';
    close(file);
    return strtol(strstr(text, "Anonymous:") + strlen("Anonymous:"), NULL, 10) * KIB;
}

static void print_state(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 totals = mallinfo2();
#else
    struct mallinfo totals = mallinfo();
#endif
    const char *comma = "";

    printf("{\"system\": %zu, \"used\": %zu, \"fast\": %zu, \"mapped\": %zu, ",
           (size_t)totals.arena, (size_t)totals.uordblks, (size_t)totals.fsmblks,
           (size_t)totals.hblkhd);
    printf("\"foreign\": [%zu, %zu], \"blocks\": [", foreign_start, foreign_end);
    for (size_t i = 0; i < held_count; i++) {
        if (held[i]) {
            printf("%s[%zu, %zu]", comma, (uintptr_t)held[i], malloc_usable_size(held[i]));
            comma = ",";
        }
    }
    puts("]}");
    fflush(stdout);
}

int main(int count, char **arguments)
{
    static char output[BUFSIZ];
    char byte;

    setvbuf(stdout, output, _IOFBF, sizeof output);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    sem_init(&thread_is_done, 0, 0);
    for (int i = 1; i < count; i++)
        take(arguments[i]);
    anonymous_bytes();
    print_state();

    while (read(STDIN_FILENO, &byte, 1) == 1) {
        long before = anonymous_bytes();
        malloc_trim(0);
        printf("%ld\n", before - anonymous_bytes());
        fflush(stdout);
    }
    return 0;
}
