// A game takes what one frame needs from a bump arena, and resets it afterwards. The arena samples
// with the inline countdown, so most allocations make no call, and it frees them all with one.
#include <heaptap/heaptap.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARENA_CAPACITY = 1 << 20, ALIGNMENT = _Alignof(max_align_t), FRAMES = 200 };

static struct arena {
    uint32_t heap;
    struct heaptap_countdown countdown;
    size_t used;
    _Alignas(ALIGNMENT) char memory[ARENA_CAPACITY];
} arena;

static void arena_init(const char *name)
{
    arena.heap = AHeapProfile_registerHeap(AHeapInfo_create(name));
    heaptap_set_capacity(arena.heap, ARENA_CAPACITY);
}

static void *arena_alloc(size_t size)
{
    char *block = arena.memory + arena.used;

    if (size > ARENA_CAPACITY - arena.used)
        abort();
    arena.used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

    if (heaptap_countdown_ends(&arena.countdown, size))
        heaptap_countdown_report(&arena.countdown, arena.heap, (uintptr_t)block, size, NULL);
    return block;
}

static void arena_reset(void)
{
    uintptr_t first = (uintptr_t)arena.memory;

    heaptap_free_range(arena.heap, first, first + ARENA_CAPACITY - 1);
    arena.used = 0;
}

static void spawn_particles(int count)
{
    for (int i = 0; i < count; i++)
        memset(arena_alloc(48), 0, 48);
}

static void find_path(size_t steps)
{
    memset(arena_alloc(steps * sizeof(int)), 0, steps * sizeof(int));
}

static void run_frame(bool is_explosion)
{
    heaptap_tag before = heaptap_set_tag(heaptap_tag_named("effects"));
    spawn_particles(is_explosion ? 10000 : 500);

    heaptap_set_tag(heaptap_tag_named("ai"));
    find_path(2000);
    heaptap_set_tag(before);

    if (is_explosion)
        heaptap_snapshot("explosion");
}

int main(void)
{
    arena_init("game.frame");
    for (int frame = 0; frame < FRAMES; frame++) {
        run_frame(frame == FRAMES / 2);
        arena_reset();
    }
    printf("%d frames\n", FRAMES);
}
