// Tracking by domain: asks who allocated a buffer of device memory. See docs/checker.md.
#include <heaptap/track.h>
#include <stdio.h>

enum { DEVICE_MEMORY = 7, BUFFER = 0x10000 };

int main(void)
{
    struct heaptap_frame_info frame;
    uint32_t count;

    heaptap_track_start(2);
    heaptap_track(DEVICE_MEMORY, BUFFER, 4096);

    const heaptap_frame *frames = heaptap_get_traceback(DEVICE_MEMORY, BUFFER, &count);
    for (uint32_t i = 0; i < count; i++)
        if (heaptap_describe_frame(frames[i], &frame) == 0)
            printf("%p in %s\n", frame.address, frame.file);

    heaptap_untrack(DEVICE_MEMORY, BUFFER);
    heaptap_track_stop();
}
