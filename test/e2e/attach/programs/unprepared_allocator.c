// A malloc to link into unprepared.c. Its malloc() and free() use no vector register. With NESTED
// defined, calloc() and realloc() call those two with a lock held.
#pragma GCC target("general-regs-only")
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "site.h"

// A block's size is a power of two.
struct header {
    struct header *next_free;
    size_t order;
};

static _Alignas(struct header) char arena[1 << 30];
static size_t used;
static struct header *free_lists[64];
static atomic_flag list_lock, resize_lock;

// An instruction for a jump to replace, before any that changes an argument.
#define ROOM_FOR_JUMP(argument) __asm__ volatile("nopl 0x100(%%rax)" : "+r"(argument))

static void lock(atomic_flag *flag)
{
    while (atomic_flag_test_and_set(flag))
        sched_yield();
}

SITE void *malloc(size_t size)
{
    ROOM_FOR_JUMP(size);
    size_t order = 64 - (size_t)__builtin_clzl(size + sizeof(struct header));

    lock(&list_lock);
    struct header *header = free_lists[order];
    if (header) {
        free_lists[order] = header->next_free;
    } else if (used + (1UL << order) <= sizeof arena) {
        header = (struct header *)(arena + used);
        header->order = order;
        used += 1UL << order;
    }
    atomic_flag_clear(&list_lock);
    return header ? header + 1 : NULL;
}

SITE void free(void *block)
{
    ROOM_FOR_JUMP(block);
    if (!block)
        return;

    struct header *header = (struct header *)block - 1;
    lock(&list_lock);
    header->next_free = free_lists[header->order];
    free_lists[header->order] = header;
    atomic_flag_clear(&list_lock);
}

static void *resize(void *old, size_t size)
{
    size_t old_size = old ? (1UL << ((struct header *)old)[-1].order) - sizeof(struct header) : 0;

#ifdef NESTED
    lock(&resize_lock);
#endif
    void *block = keep(malloc(size));
    if (block && old) {
        memcpy(block, old, size < old_size ? size : old_size);
        free(old);
    }
    atomic_flag_clear(&resize_lock);
    return block;
}

void *calloc(size_t count, size_t size)
{
    ROOM_FOR_JUMP(count);
    void *block = resize(NULL, count * size);

    return block ? memset(block, 0, count * size) : NULL;
}

void *realloc(void *block, size_t size)
{
    ROOM_FOR_JUMP(block);
    return resize(block, size);
}
