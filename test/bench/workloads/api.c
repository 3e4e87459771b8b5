// Calls the reporting API in a loop: api WORKLOAD COUNT. The workloads `bump` and `pool` are the
// same loops as `countdown` and `reported` with no reports, for subtracting.
#include <heaptap/heaptap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 32, POOL_SIZE = 1 << 20 };

static uint32_t heap;
static volatile uint64_t block_size = BLOCK_SIZE; // so that it is no constant

static struct arena {
    uint64_t cursor;
    struct heaptap_countdown countdown;
} arena;

// Makes the compiler keep the allocator's state in memory, as a real caller would.
static inline void use(uint64_t block)
{
    __asm__ volatile("" : : "r"(block), "r"(&arena) : "memory");
}

static inline __attribute__((always_inline)) void run_arena(uint64_t count, bool reports)
{
    for (uint64_t size = block_size; count > 0; count--) {
        uint64_t block = arena.cursor;
        arena.cursor += size;
        if (reports && heaptap_countdown_ends(&arena.countdown, size))
            heaptap_countdown_report(&arena.countdown, heap, block, size, NULL);
        use(block);
    }
}

static inline __attribute__((always_inline)) void run_pool(uint64_t count, bool reports)
{
    for (uint64_t size = block_size; count > 0; count--) {
        uint64_t block = count * BLOCK_SIZE % POOL_SIZE;
        if (reports)
            AHeapProfile_reportAllocation(heap, block, size);
        use(block);
        if (reports)
            AHeapProfile_reportFree(heap, block);
    }
}

// getrusage() would count the parent's peak, which lasts through exec.
static long peak_resident_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long bytes = 0;

    if (!status)
        exit(EXIT_FAILURE);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            bytes = strtol(line + 6, NULL, 10) * 1024;
    fclose(status);
    return bytes;
}

// Prints what the blocks take by heaptap's count, and by the kernel's.
static int fill_exact_heap(uint64_t count, uint32_t checks)
{
    uint32_t exact = heaptap_register_exact(AHeapInfo_create("exact"));
    long before = peak_resident_bytes();

    if (heaptap_configure(exact, &(struct heaptap_options){.depth = 1, .checks = checks}) < 0)
        return EXIT_FAILURE;
    for (uint64_t i = 0; i < count; i++)
        if (heaptap_report(exact, i * BLOCK_SIZE, BLOCK_SIZE, NULL) < 0)
            return EXIT_FAILURE;
    printf("%lu %ld\n", heaptap_exact_memory(), peak_resident_bytes() - before);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    uint64_t count = strtoull(argv[2], NULL, 10);

    heap = AHeapProfile_registerHeap(AHeapInfo_create("bench"));
    if (strcmp(argv[1], "bump") == 0)
        run_arena(count, false);
    else if (strcmp(argv[1], "countdown") == 0)
        run_arena(count, true);
    else if (strcmp(argv[1], "pool") == 0)
        run_pool(count, false);
    else if (strcmp(argv[1], "reported") == 0)
        run_pool(count, true);
    else
        return fill_exact_heap(count, strcmp(argv[1], "checked") == 0
                                          ? HEAPTAP_CHECK_USE | HEAPTAP_CHECK_OVERLAPS
                                          : 0);
    return EXIT_SUCCESS;
}
