// Resident memory whose owners are known by arithmetic. Each line of input names a step, which is
// answered with the RSS and what glibc holds free. test_account.py has the sizes.
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "extended.h"

enum { MIB = 1 << 20, THREADS = 4, PINS = 4000, DENSE = 40000 };

static void *dense[DENSE], *pins[PINS], *buffers[PINS];
static char global_table[64 * MIB];
static pthread_barrier_t all_done;

static void *touch(void *memory, size_t size)
{
    return keep(memset(keep(memory), 1, size));
}

static char *map(size_t size, int flags, int file)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}

SITE static void *dense_block(void)
{
    return touch(malloc(200), 200);
}

SITE static void *passing_buffer(void)
{
    return touch(malloc(10000), 10000);
}

SITE static void *pinning_block(void)
{
    return touch(malloc(100), 100);
}

// The same size as the buffers, as it takes to pin an allocator that sorts by size.
SITE static void *surviving_buffer(void)
{
    return touch(malloc(200), 200);
}

SITE static void *sparse_table(void)
{
    return touch(calloc(1024, MIB), 4 * MIB);
}

SITE static void *own_mapping(void)
{
    return touch(map(256 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1), 8 * MIB);
}

SITE static void *shared_mapping(void)
{
    return touch(map(2 * MIB, MAP_SHARED | MAP_ANONYMOUS, -1), 2 * MIB);
}

SITE static void *file_mapping(void)
{
    FILE *file = fopen("data.bin", "w+");

    REQUIRE(file && ftruncate(fileno(file), 3 * MIB) == 0);
    return touch(map(3 * MIB, MAP_SHARED, fileno(file)), 3 * MIB);
}

SITE static void *pool_region(void)
{
    return touch(map(16 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1), 16 * MIB);
}

REPORTER(pool_block)
REPORTER(numbered_block)

static void fill(size_t first, size_t count)
{
    for (size_t i = first * (DENSE / PINS); i < (first + count) * (DENSE / PINS); i++)
        dense[i] = dense_block();
    for (size_t i = first; i < first + count; i++) {
        buffers[i] = passing_buffer();
        pins[i] = pinning_block();
    }
    for (size_t i = first; i < first + count; i++)
        free(buffers[i]);
}

static void *fill_own_arena(void *number)
{
    fill((size_t)number * PINS / THREADS, PINS / THREADS);
    pthread_barrier_wait(&all_done);
    return (void *)(long)pause();
}

static void *use_stack(void *unused)
{
    char frame[MIB];

    (void)unused;
    pthread_setname_np(pthread_self(), "deep worker");
    touch(frame, sizeof frame);
    pthread_barrier_wait(&all_done);
    return (void *)(long)pause();
}

static void run_threads(void *(*work)(void *))
{
    pthread_t thread;

    for (size_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&thread, NULL, work, (void *)i) == 0);
    pthread_barrier_wait(&all_done);
}

static void fill_slabs(void)
{
    enum { COUNT = 200000, SURVIVAL = 20 };
    static void *blocks[COUNT];

    for (int i = 0; i < DENSE; i++)
        dense[i] = dense_block();
    for (int i = 0; i < COUNT; i++)
        blocks[i] = i % SURVIVAL ? touch(malloc(200), 200) : surviving_buffer();
    for (int i = 0; i < COUNT; i++)
        if (i % SURVIVAL)
            free(blocks[i]);
}

static void use_others(void)
{
    sparse_table();
    own_mapping();
    shared_mapping();
    file_mapping();
    touch(global_table, 5 * MIB);
    run_threads(use_stack);
}

static void carve(void)
{
    uint32_t pool = sampled_heap("pool"), numbered = sampled_heap("numbered");
    char *region = pool_region();

    for (int i = 0; i < 12; i++) {
        pool_block(pool, (uintptr_t)(region + (size_t)i * MIB), MIB);
        numbered_block(numbered, (uint64_t)i + 1, MIB);
    }
}

static void reshape(void)
{
    char *moved = mremap(own_mapping(), 256 * MIB, 512 * MIB, MREMAP_MAYMOVE);
    char *region = pool_region();

    REQUIRE(moved != MAP_FAILED && munmap(region + 4 * MIB, 2 * MIB) == 0);
    touch((void *)syscall(SYS_mmap, region + 4 * MIB, 2 * MIB, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
          2 * MIB);
}

static void take_snapshots(void)
{
    for (int i = 0; i < 100; i++)
        heaptap_snapshot("burst");
}

static void *exit_at_end_of_input(void *unused)
{
    while (getchar() != EOF)
        continue;
    exit(0);
    return unused;
}

static void leave_main_thread(void)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, exit_at_end_of_input, NULL) == 0);
    pthread_exit(NULL);
}

static void answer(void)
{
    FILE *statm = fopen("/proc/self/statm", "r");
    char line[100];

    REQUIRE(statm && fgets(line, sizeof line, statm) && fclose(statm) == 0);
    printf("%ld %zu\n", strtol(strchr(line, ' '), NULL, 10) * getpagesize(), mallinfo2().fordblks);
    fflush(stdout);
}

SCENARIO(steps)
{
    pthread_barrier_init(&all_done, NULL, THREADS + 1);
    for (char step[40]; scanf("%39s", step) == 1; answer()) {
        if (strcmp(step, "fill") == 0)
            fill(0, PINS);
        else if (strcmp(step, "arenas") == 0)
            run_threads(fill_own_arena);
        else if (strcmp(step, "slabs") == 0)
            fill_slabs();
        else if (strcmp(step, "others") == 0)
            use_others();
        else if (strcmp(step, "carve") == 0)
            carve();
        else if (strcmp(step, "reshape") == 0)
            reshape();
        else if (strcmp(step, "snapshots") == 0)
            take_snapshots();
        else if (strcmp(step, "leave") == 0)
            leave_main_thread();
        else if (strcmp(step, "trim") == 0)
            malloc_trim(0);
        else if (strcmp(step, "_exit") == 0)
            _exit(0);
    }
    exit(0);
}
