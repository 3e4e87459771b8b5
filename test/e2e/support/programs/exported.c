// exported NAME [misuse]: a heap, a tag, a frame and a snapshot that all have this name.
// One stack allocates 1000 bytes, which are retagged after the snapshot, and later 500 that it
// frees.
#include <heaptap/heaptap.h>

int main(int argc, char **argv)
{
    const char *name = argv[1];
    uint32_t heap = heaptap_register_exact(AHeapInfo_create(name));
    heaptap_frame frame = heaptap_frame_named(name, name, 7);
    struct heaptap_details details = {.frame_count = 1, .frames = &frame, .frames_only = true};

    heaptap_configure(heap, &(struct heaptap_options){.checks = HEAPTAP_CHECK_USE});
    heaptap_report(heap, 1, 1000, &details);
    heaptap_snapshot(name);

    heaptap_retag(heap, 1, heaptap_tag_named(name));
    heaptap_report(heap, 2, 500, &details);
    AHeapProfile_reportFree(heap, 2);
    if (argc > 2)
        AHeapProfile_reportFree(heap, 2);
    return 0;
}
