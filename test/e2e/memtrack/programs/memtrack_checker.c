// The rules of <heaptap/checker.h>. Most scenarios make up their addresses and sites.
#include <heaptap/checker.h>
#include <inttypes.h>
#include <limits.h>

#include "memtrack_starve.h"

static void add(memtrack_memtype_t type, unsigned long address, unsigned long size, int line)
{
    memtrack_alloc(type, address, size, "driver.c", line, 0);
}

static void drop(memtrack_memtype_t type, unsigned long address, int line)
{
    memtrack_free(type, address, "driver.c", line);
}

static uint64_t live(memtrack_memtype_t type)
{
    return heaptap_checker_totals(type).bytes;
}

SCENARIO(clean)
{
    add(MEMTRACK_KMALLOC, 0x1000, 16, 1);
    add(MEMTRACK_VMALLOC, 0x1000, 32, 2);
    add(MEMTRACK_KMEM_OBJ, 0x1000, 0, 3);
    add(MEMTRACK_KMALLOC, 0, 64, 4);
    REQUIRE(live(MEMTRACK_KMALLOC) == 16 && live(MEMTRACK_VMALLOC) == 32);
    REQUIRE(heaptap_checker_totals(MEMTRACK_KMEM_OBJ).blocks == 1);
    for (memtrack_memtype_t type = 0; type < MEMTRACK_NUM_OF_MEMTYPES; type++) {
        drop(type, 0x1000, 5);
        drop(type, 0, 6);
    }
    REQUIRE(heaptap_checker_list_leaks() == 0 && heaptap_checker_count_findings() == 0);
}

SCENARIO(duplicate)
{
    add(MEMTRACK_KMALLOC, 0x1000, 16, 1);
    add(MEMTRACK_KMALLOC, 0x1000, 32, 2);
    REQUIRE(live(MEMTRACK_KMALLOC) == 16);
    drop(MEMTRACK_KMALLOC, 0x1000, 3);
}

SCENARIO(bad_frees)
{
    add(MEMTRACK_KMALLOC, 0x1000, 16, 1);
    drop(MEMTRACK_KMALLOC, 0x2000, 2);
    drop(MEMTRACK_VMALLOC, 0x1000, 3);
    REQUIRE(live(MEMTRACK_KMALLOC) == 16);
    drop(MEMTRACK_KMALLOC, 0x1000, 4);
    drop(MEMTRACK_KMALLOC, 0x1000, 5);
    REQUIRE(heaptap_checker_count_findings() == 3);
}

SCENARIO(overlaps)
{
    for (memtrack_memtype_t type = 0; type < MEMTRACK_NUM_OF_MEMTYPES; type++) {
        add(type, 0x1000, 16, 1);
        add(type, 0x1010, 16, 2);
        add(type, 0x101f, 16, 3);
        printf("%" PRIu64 " ", live(type));
        drop(type, 0x1000, 4);
        drop(type, 0x1010, 5);
        drop(type, 0x101f, 6);
    }
}

SCENARIO(invalid)
{
    add(MEMTRACK_NUM_OF_MEMTYPES, 0x1000, 16, 1);
    drop(-1, 0x1000, 2);
    REQUIRE(live(-1) == 0 && heaptap_checker_count_findings() == 2);
}

SCENARIO(overflow)
{
    add(MEMTRACK_KMALLOC, 0x1000, ULONG_MAX, 1);
    add(MEMTRACK_KMALLOC, 0x10, 1, 2);
    drop(MEMTRACK_KMALLOC, 0x1000, 3);
}

SCENARIO(leaks)
{
    add(MEMTRACK_KMALLOC, 0x1000, 16, 1);
    add(MEMTRACK_KMEM_OBJ, 0x2000, 32, 2);
    if (arguments[2])
        REQUIRE(heaptap_checker_list_leaks() == 2);
}

SCENARIO(no_file)
{
    memtrack_alloc(MEMTRACK_KMALLOC, 0x1000, 16, NULL, 0, 0);
    keep(NULL);
}

SCENARIO(configured)
{
    struct heaptap_checker_options options = {1 << MEMTRACK_VMALLOC, 1 << MEMTRACK_VMALLOC};

    add(MEMTRACK_KMALLOC, 0x5000, 16, 1);
    REQUIRE(heaptap_checker_configure(NULL) == -EINVAL);
    REQUIRE(heaptap_checker_configure(&(struct heaptap_checker_options){.strict = 8}) == -EINVAL);
    REQUIRE(heaptap_checker_configure(&options) == 0);
    overlaps();
}

// Prints which of 4,000 calls fail.
SCENARIO(injection)
{
    struct heaptap_checker_options options = {.fail_one_in = 10, .seed = 5};

    if (arguments[2])
        REQUIRE(heaptap_checker_configure(&options) == 0);
    for (int i = 0; i < 4000; i++)
        putchar(heaptap_checker_should_fail() ? 'X' : '.');
}

SCENARIO(out_of_memory)
{
    unsigned long address = 1;

    add(MEMTRACK_KMALLOC, address, 1, 1);
    starve();
    while (live(MEMTRACK_KMALLOC) == address)
        add(MEMTRACK_KMALLOC, ++address, 1, 1);
    while (--address > 0)
        drop(MEMTRACK_KMALLOC, address, 2);
}

#define CHECKED(type, block, size) (block = keep(malloc(size)), MEMTRACK_ALLOC(type, block, size))

SCENARIO(real_blocks)
{
    void *blocks[3];

    for (size_t i = 1; i <= 30; i++) {
        CHECKED(MEMTRACK_KMALLOC, blocks[MEMTRACK_KMALLOC], i);
        CHECKED(MEMTRACK_VMALLOC, blocks[MEMTRACK_VMALLOC], 1000 + i);
        CHECKED(MEMTRACK_KMEM_OBJ, blocks[MEMTRACK_KMEM_OBJ], 64);
        for (memtrack_memtype_t type = 0; type < MEMTRACK_NUM_OF_MEMTYPES; type++) {
            if (i % (type + 3) != 0) {
                MEMTRACK_FREE(type, blocks[type]);
                free(blocks[type]);
            }
        }
    }
}
