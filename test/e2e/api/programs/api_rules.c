// Exercises the rule of <heaptap/heap_profile.h> that its argument names, and prints what it saw.
#include <errno.h>
#include <heaptap/heap_profile.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "site.h"

static uint32_t new_heap(const char *name)
{
    return AHeapProfile_registerHeap(AHeapInfo_create(name));
}

SITE void names(void)
{
    char name[HEAPPROFD_HEAP_NAME_SZ + 1] = {0};

    memset(name, 'x', HEAPPROFD_HEAP_NAME_SZ);
    printf("empty %d, 64 bytes %d\n", !!AHeapInfo_create(""), !!AHeapInfo_create(name));

    name[HEAPPROFD_HEAP_NAME_SZ - 1] = '\0';
    AHeapInfo *info = AHeapInfo_create(name);
    strcpy(keep(name), "overwritten");
    AHeapProfile_reportAllocation(AHeapProfile_registerHeap(info), 1, 10);
}

SITE void many_heaps(void)
{
    for (int number = 0; number < 300; number++) {
        char name[32];
        snprintf(name, sizeof name, "heap.%d", number);

        uint32_t heap = new_heap(name);
        AHeapProfile_reportAllocation(heap, 1, 10);
        printf("%" PRIu32 "\n", heap);
    }
}

SITE void results(void)
{
    uint32_t heap = new_heap("test");
    uint32_t ids[] = {heap, AHeapProfile_registerHeap(NULL), heap + 1, 256, UINT32_MAX};

    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        errno = EDOM;
        bool allocation = AHeapProfile_reportAllocation(ids[i], 1, 10);
        bool sample = AHeapProfile_reportSample(ids[i], 2, 1000);
        AHeapProfile_reportFree(ids[i], 3);
        printf("%d%d%s ", allocation, sample, errno == EDOM ? "" : " errno changed");
    }
}

SITE void block_ids(void)
{
    uint32_t first = new_heap("first"), second = new_heap("second");
    uint64_t ids[] = {0, 1, UINT64_C(1) << 32, UINT64_C(1) << 63, UINT64_MAX};

    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        AHeapProfile_reportAllocation(first, ids[i], 100);
        AHeapProfile_reportAllocation(first, ids[i], 10);
        AHeapProfile_reportAllocation(second, ids[i], UINT64_C(5) << 30);
        AHeapProfile_reportFree(second, ids[i]);
        AHeapProfile_reportFree(second, ids[i]);
        AHeapProfile_reportFree(first, 12345);
    }
}

__attribute__((constructor)) SITE void before_main(void)
{
    AHeapProfile_reportAllocation(new_heap("early"), 1, 77);
    keep(NULL);
}

struct observed {
    int enabled;
    uint64_t interval;
};

SITE void on_enabled(void *data, const AHeapProfileEnableCallbackInfo *info)
{
    struct observed *observed = data;

    observed->enabled++;
    observed->interval = AHeapProfileEnableCallbackInfo_getSamplingInterval(info);
    // Registering takes the library's lock, so this would hang if a callback ran under it.
    AHeapProfile_reportSample(new_heap("nested"), 1, 55);
    keep(NULL);
}

static void on_disabled(void *data, const AHeapProfileDisableCallbackInfo *info)
{
    sem_post(data);
}

SITE void callbacks(void)
{
    static struct observed observed;
    static sem_t disabled;
    AHeapInfo *info = AHeapInfo_create("watched");

    sem_init(&disabled, 0, 0);
    bool chained = AHeapInfo_setEnabledCallback(info, on_enabled, &observed) == info &&
                   AHeapInfo_setDisabledCallback(info, on_disabled, &disabled) == info;
    AHeapProfile_registerHeap(info);
    printf("enabled %d, interval %" PRIu64 "\n", observed.enabled, observed.interval);

    bool refused = !AHeapInfo_setEnabledCallback(info, on_enabled, NULL) &&
                   !AHeapInfo_setDisabledCallback(info, on_disabled, NULL) &&
                   !AHeapInfo_setEnabledCallback(NULL, on_enabled, NULL) &&
                   !AHeapInfo_setDisabledCallback(NULL, on_disabled, NULL);
    printf("chained %d, refused %d\n", chained, refused);
}

// The session ends with the parent, while the child sits idle.
SITE void outlive_session(void)
{
    static sem_t disabled;
    int registered[2];
    char byte;

    if (pipe(registered) != 0 || fork() != 0) {
        close(registered[1]);
        _exit(read(registered[0], &byte, 1) != 0);
    }

    sem_init(&disabled, 0, 0);
    AHeapInfo *info = AHeapInfo_create("watched");
    AHeapInfo_setDisabledCallback(info, on_disabled, &disabled);
    uint32_t heap = AHeapProfile_registerHeap(info);
    bool during = AHeapProfile_reportSample(heap, 1, 10);
    close(registered[1]);

    sem_wait(&disabled);
    printf("during %d, after %d\n", during, AHeapProfile_reportSample(heap, 2, 10));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } rules[] = {
        {"names", names},         {"many_heaps", many_heaps}, {"results", results},
        {"block_ids", block_ids}, {"callbacks", callbacks},   {"outlive_session", outlive_session},
    };

    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (strcmp(argv[argc - 1], rules[i].name) == 0)
            rules[i].run();
}
