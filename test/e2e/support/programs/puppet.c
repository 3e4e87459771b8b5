// Obeys lines on standard input, and answers each with a line once it has done so.
//
// It first registers the heap "main", allocates 1,000 bytes in at_start() and prints its pid.
// A SITE is site_a, site_b or site_c. The HEAP libc.malloc stands for malloc().
//
//     allocate SITE HEAP COUNT SIZE   keeps the blocks; answers how many were sampled
//     churn SITE HEAP COUNT SIZE      likewise, but frees each at once
//     scatter SITE HEAP COUNT SIZE    like allocate, with a stack of its own for each block
//     free SITE HEAP                  all that the site holds
//     register HEAP
//     watch HEAP                      registers it with callbacks; on_enable() allocates 777 bytes
//     callbacks HEAP                  answers ENABLES DISABLES INTERVAL, with no call to libheaptap
//     fork                            the child answers its pid and obeys until it ends; then the
//                                     parent answers its own pid and goes on
//     exec PATH
//     exit STATUS
//     leave                           main() calls pthread_exit(), and does not answer
#include <heaptap/heap_profile.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

enum { SITES = 3, MOST_HEAPS = 16, START_BYTES = 1000, CALLBACK_BYTES = 777, SCATTER_DEPTH = 24 };

// Blocks from malloc form a list. Other heaps' ids are counted, so that they take no memory.
struct holding {
    uint64_t first_id, next_id;
    void *list;
};

struct heap {
    char name[HEAPPROFD_HEAP_NAME_SZ];
    _Atomic uint32_t id;
    _Atomic unsigned enables, disables;
    _Atomic uint64_t interval;
    struct holding holdings[SITES];
};

struct order {
    char verb[16];
    unsigned site;
    struct heap *heap;
    uint64_t count, size;
};

static struct heap heaps[MOST_HEAPS] = {{"libc.malloc"}};
static struct heap *const malloc_heap = heaps;

static struct heap *find_heap(const char *name)
{
    struct heap *heap = heaps;

    while (heap->name[0] && strcmp(heap->name, name) != 0)
        if (++heap == heaps + MOST_HEAPS)
            abort();
    snprintf(heap->name, sizeof heap->name, "%s", name);
    return heap;
}

static uint64_t block_id(unsigned site, uint64_t number)
{
    return (number * (SITES + 1) + site + 1) * 16;
}

static bool take_block(struct heap *heap, unsigned site, uint64_t size)
{
    struct holding *holding = &heap->holdings[site];

    if (heap != malloc_heap)
        return AHeapProfile_reportAllocation(heap->id, block_id(site, holding->next_id++), size);

    void **block = keep(malloc(size));
    *block = holding->list;
    holding->list = block;
    return false;
}

static void free_newest(struct heap *heap, unsigned site)
{
    struct holding *holding = &heap->holdings[site];

    if (heap != malloc_heap) {
        AHeapProfile_reportFree(heap->id, block_id(site, --holding->next_id));
        return;
    }
    void **block = holding->list;
    holding->list = *block;
    free(block);
}

static void free_all(struct heap *heap, unsigned site)
{
    struct holding *holding = &heap->holdings[site];

    while (holding->list)
        free_newest(heap, site);
    while (holding->first_id < holding->next_id)
        AHeapProfile_reportFree(heap->id, block_id(site, holding->first_id++));
}

#define DEFINE_SITE(name, index)                                       \
    static SITE bool name(const struct order *order)                   \
    {                                                                  \
        bool is_sampled = take_block(order->heap, index, order->size); \
        keep(NULL);                                                    \
        return is_sampled;                                             \
    }

DEFINE_SITE(site_a, 0)
DEFINE_SITE(site_b, 1)
DEFINE_SITE(site_c, 2)

static bool (*const sites[SITES])(const struct order *) = {site_a, site_b, site_c};

static bool descend(const struct order *order, uint64_t path, unsigned depth);

#define DEFINE_TURN(name)                                                           \
    static SITE bool name(const struct order *order, uint64_t path, unsigned depth) \
    {                                                                               \
        bool is_sampled = descend(order, path >> 1, depth - 1);                     \
        keep(NULL);                                                                 \
        return is_sampled;                                                          \
    }

DEFINE_TURN(turn_left)
DEFINE_TURN(turn_right)

// Each bit of `path` picks a turn, so that each path is a stack of its own.
static bool descend(const struct order *order, uint64_t path, unsigned depth)
{
    if (depth == 0)
        return sites[order->site](order);
    return (path & 1 ? turn_left : turn_right)(order, path, depth);
}

static uint64_t allocate(const struct order *order)
{
    static uint64_t next_path;
    bool scatters = strcmp(order->verb, "scatter") == 0;
    bool churns = strcmp(order->verb, "churn") == 0;
    uint64_t sampled = 0;

    for (uint64_t i = 0; i < order->count; i++) {
        sampled += descend(order, next_path++, scatters ? SCATTER_DEPTH : 0);
        if (churns)
            free_newest(order->heap, order->site);
    }
    return sampled;
}

// The id is still 0 if the session began before the heap was registered.
static SITE void on_enable(void *data, const AHeapProfileEnableCallbackInfo *info)
{
    struct heap *heap = data;

    AHeapProfile_reportAllocation(heap->id, block_id(SITES, heap->enables), CALLBACK_BYTES);
    heap->interval = AHeapProfileEnableCallbackInfo_getSamplingInterval(info);
    heap->enables++;
}

static void on_disable(void *data, const AHeapProfileDisableCallbackInfo *info)
{
    (void)info;
    ((struct heap *)data)->disables++;
}

static uint32_t register_heap(struct heap *heap, bool has_callbacks)
{
    AHeapInfo *info = AHeapInfo_create(heap->name);

    if (has_callbacks) {
        AHeapInfo_setEnabledCallback(info, on_enable, heap);
        AHeapInfo_setDisabledCallback(info, on_disable, heap);
    }
    heap->id = AHeapProfile_registerHeap(info);
    return heap->id;
}

static SITE void at_start(void)
{
    AHeapProfile_reportAllocation(register_heap(find_heap("main"), false), 1, START_BYTES);
    keep(NULL);
}

static bool obey_site_order(const char *line)
{
    char heap[HEAPPROFD_HEAP_NAME_SZ];
    struct order order = {0};
    char letter;

    if (sscanf(line, "%15s site_%c %63s %" SCNu64 " %" SCNu64, order.verb, &letter, heap,
               &order.count, &order.size) < 3)
        return false;
    order.site = (unsigned)(letter - 'a') % SITES;
    order.heap = find_heap(heap);

    if (strcmp(order.verb, "free") == 0)
        free_all(order.heap, order.site);
    printf("%" PRIu64 "\n", allocate(&order));
    return true;
}

static void obey(const char *line)
{
    char word[256];
    int status;

    if (sscanf(line, "register %63s", word) == 1) {
        printf("%u\n", register_heap(find_heap(word), false));
    } else if (sscanf(line, "watch %63s", word) == 1) {
        printf("%u\n", register_heap(find_heap(word), true));
    } else if (sscanf(line, "callbacks %63s", word) == 1) {
        struct heap *heap = find_heap(word);
        unsigned enables = heap->enables;
        printf("%u %u %" PRIu64 "\n", enables, heap->disables, heap->interval);
    } else if (strcmp(line, "fork\n") == 0) {
        if (fork() != 0)
            wait(NULL);
        printf("%d\n", getpid());
    } else if (sscanf(line, "exec %255s", word) == 1) {
        execl(word, word, NULL);
        abort();
    } else if (sscanf(line, "exit %d", &status) == 1) {
        exit(status);
    } else if (strcmp(line, "leave\n") == 0) {
        pthread_exit(NULL);
    } else if (!obey_site_order(line)) {
        abort();
    }
}

int main(void)
{
    static char output[BUFSIZ];
    char line[512];

    // Neither stream allocates, and a parent reads nothing that is meant for its child.
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, output, _IOLBF, sizeof output);
    at_start();
    printf("%d\n", getpid());
    while (fgets(line, sizeof line, stdin))
        obey(line);
    return 0;
}
