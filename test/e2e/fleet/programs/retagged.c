// Allocates 1,000 bytes with one tag. After a line of input it gives them another, and allocates 50
// more with that one from the same stack.
#include <heaptap/heaptap.h>
#include <stdio.h>

int main(void)
{
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("main"));
    heaptap_frame frame = heaptap_frame_named("grow", "", 0);
    struct heaptap_details details = {
        .tag = heaptap_tag_named("young"), .frames = &frame, .frame_count = 1, .frames_only = true};

    heaptap_report(heap, 1, 1000, &details);
    getchar();
    details.tag = heaptap_tag_named("old");
    heaptap_retag(heap, 1, details.tag);
    heaptap_report(heap, 2, 50, &details);
    return 0;
}
