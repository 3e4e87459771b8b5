// Built as C and as C++ with HEAPTAP_DISABLE. Exits with 0 if the calls answer as for heap 0.
#include <errno.h>
#include <heaptap/heaptap.h>
#include <perfetto/heap_profile.h>

// Taking a function's address shows that it has a definition. The test lists them all.
#define KEEP(function) kept = (void (*)(void))(function)
#ifndef EVERY_FUNCTION
#define EVERY_FUNCTION
#endif

static void (*volatile kept)(void);

int main(void)
{
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("pool"));
    struct heaptap_countdown countdown = {0, 0};
    struct heaptap_totals totals;

    EVERY_FUNCTION(void) kept;
    heaptap_get_totals(heap, HEAPTAP_ALL_TAGS, &totals);
    return heap != 0 || AHeapProfile_reportAllocation(heap, 1, 100) || totals.bytes != 0 ||
           heaptap_countdown_ends(&countdown, 100) || heaptap_clear(heap) != -EINVAL ||
           heaptap_tag_name(heaptap_tag_named("tag"))[0] != '\0';
}
