// Stands for a copy of the library from another release, which is the primary core. With
// -DENTRIES=8 its table ends after `free`, and with more than there are now it is from the future.
// Every entry in the table returns 7, and a call past its end aborts.
#ifdef ENTRIES
#include <stdint.h>
#include <stdlib.h>

static long seven(void)
{
    return 7;
}

__attribute__((visibility("hidden"))) struct {
    uint32_t size, is_primary;
    long (*entries[ENTRIES])(void);
    void (*beyond[100])(void);
} table = {8 + 8 * ENTRIES, 1, {[0 ... ENTRIES - 1] = seven}, {[0 ... 99] = abort}};

__asm__(".pushsection .note.heaptap, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 4, 1\n"
        ".asciz \"heaptap\"\n"
        ".long table - .\n"
        ".popsection");
#else
#include <heaptap/heaptap.h>
#include <stdio.h>

int main(void)
{
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("pool"));

    heaptap_suspend();
    heaptap_move(heap, 1, 2);
    printf("%u %d %u %d %d %d\n", heap, heaptap_report(heap, 1, 100, NULL),
           heaptap_tag_named("tag"), heaptap_free_range(heap, 0, 9), heaptap_clear(heap),
           (int)heaptap_exact_memory());
}
#endif
