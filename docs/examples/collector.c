// A copying collector for lists. After each collection it tells heaptap what became of the sampled
// cells, so those that survive stay charged to the code that allocated them.
#include <heaptap/heaptap.h>
#include <stdio.h>
#include <stdlib.h>

enum { SPACE_CELLS = 8192, REQUESTS = 2000 };
enum root { HISTORY, TOKENS, ROOTS };

struct cell {
    struct cell *next;
    struct cell *copy; // where a collection moved it; NULL if it was garbage
    long values[2];
};

static struct cell spaces[2][SPACE_CELLS];
static struct cell *space = spaces[0];
static size_t used;
static struct cell *roots[ROOTS];
static uint32_t heap;
static int collections;

static struct cell *copy_of(struct cell *cell)
{
    if (cell && !cell->copy) {
        space[used] = *cell;
        cell->copy = &space[used++];
    }
    return cell ? cell->copy : NULL;
}

// heaptap asks this of each sampled cell. The old space still holds the answers.
static bool follow(void *data, uint64_t *id)
{
    const struct cell *old = (const struct cell *)(uintptr_t)*id;

    (void)data;
    *id = (uintptr_t)old->copy;
    return old->copy != NULL;
}

static void collect(void)
{
    space = spaces[++collections % 2];
    used = 0;
    for (int root = 0; root < ROOTS; root++)
        roots[root] = copy_of(roots[root]);
    for (size_t scanned = 0; scanned < used; scanned++)
        space[scanned].next = copy_of(space[scanned].next);

    heaptap_sweep(heap, follow, NULL);
}

static void push(enum root list, long value)
{
    if (used == SPACE_CELLS)
        collect();
    if (used == SPACE_CELLS)
        abort();

    struct cell *cell = &space[used++];
    *cell = (struct cell){.next = roots[list], .values = {value}};
    roots[list] = cell;
    AHeapProfile_reportAllocation(heap, (uintptr_t)cell, sizeof *cell);
}

// Its cells are garbage as soon as it returns.
static void parse(long request)
{
    for (int token = 0; token < 50; token++)
        push(TOKENS, request + token);
    roots[TOKENS] = NULL;
}

// Its cells are never let go.
static void remember(long request)
{
    push(HISTORY, request);
}

int main(void)
{
    heap = AHeapProfile_registerHeap(AHeapInfo_create("lists"));
    for (long request = 0; request < REQUESTS; request++) {
        parse(request);
        remember(request);
    }
    collect();
    printf("%zu cells live after %d collections\n", used, collections);
}
