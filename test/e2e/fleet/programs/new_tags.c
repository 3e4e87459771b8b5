// For each line of input, allocates 10 bytes with each of 150 new tags, frees them, and answers
// with a line.
#include <heaptap/heaptap.h>
#include <stdio.h>

int main(void)
{
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("main"));
    unsigned count = 0;
    char name[32];

    while (getchar() != EOF) {
        for (int i = 0; i < 150; i++) {
            snprintf(name, sizeof name, "request-%u", ++count);
            heaptap_report(heap, count, 10,
                           &(struct heaptap_details){.tag = heaptap_tag_named(name)});
            AHeapProfile_reportFree(heap, count);
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
