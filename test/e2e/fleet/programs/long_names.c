// For each line of input, allocates 10 bytes in each of 1,000 new functions whose names have 900
// bytes, and answers with a line.
#include <heaptap/heaptap.h>
#include <stdio.h>

int main(void)
{
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("main"));
    unsigned count = 0;
    char name[901];

    while (getchar() != EOF) {
        for (int i = 0; i < 1000; i++) {
            snprintf(name, sizeof name, "%0900u", ++count);
            heaptap_frame frame = heaptap_frame_named(name, "", 0);
            heaptap_report(heap, count, 10,
                           &(struct heaptap_details){.frames = &frame, .frame_count = 1});
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
