// The rules of <heaptap/track.h>.
#include <dlfcn.h>
#include <heaptap/track.h>
#include <pthread.h>

#include "scenario.h"

// Exported, so that dladdr() can name them.
void first_site(void);
void second_site(void);

SITE void first_site(void)
{
    REQUIRE(heaptap_track(7, 0x1000, 100) == 0);
}

SITE void second_site(void)
{
    REQUIRE(heaptap_track(7, 0x1000, 30) == 0);
}

static uint32_t depth_from(void (*site)(void))
{
    struct heaptap_frame_info frame;
    Dl_info symbol;
    uint32_t count;

    const heaptap_frame *frames = heaptap_get_traceback(7, 0x1000, &count);
    REQUIRE(frames && heaptap_describe_frame(frames[0], &frame) == 0);
    REQUIRE(dladdr(frame.address, &symbol) && symbol.dli_saddr == site);
    return count;
}

static uint64_t live_bytes(unsigned domain)
{
    struct heaptap_totals totals;

    REQUIRE(heaptap_get_totals(heaptap_domain_heap(domain), HEAPTAP_ALL_TAGS, &totals) == 0);
    return totals.bytes;
}

SCENARIO(off_gives_minus_two_and_no_traceback)
{
    uint32_t count = 1;

    REQUIRE(heaptap_track_start(0) == -1 && heaptap_track_start(513) == -1);
    REQUIRE(heaptap_track(7, 0x1000, 1) == -2 && heaptap_untrack(7, 0x1000) == -2);
    REQUIRE(!heaptap_get_traceback(7, 0x1000, &count) && count == 0);
}

SCENARIO(tracking_again_replaces_size_and_stack)
{
    REQUIRE(heaptap_track_start(1) == 0);
    first_site();
    REQUIRE(depth_from(first_site) == 1 && live_bytes(7) == 100);
    REQUIRE(heaptap_track_start(3) == 0);
    REQUIRE(live_bytes(7) == 100);
    second_site();
    REQUIRE(depth_from(second_site) == 3 && live_bytes(7) == 30);
}

SCENARIO(domains_are_apart_and_unknown_blocks_are_ignored)
{
    heaptap_track_start(1);
    first_site();
    REQUIRE(heaptap_track(389047, 0x1000, 5) == 0 && heaptap_track(389047, 0, 0) == 0);
    REQUIRE(heaptap_untrack(389047, 0x1000) == 0 && heaptap_untrack(389047, 0x1000) == 0);
    REQUIRE(heaptap_untrack(8, 0x1000) == 0 && heaptap_domain_heap(8) == 0);
    REQUIRE(!heaptap_get_traceback(389047, 0x1000, NULL) && heaptap_get_traceback(389047, 0, NULL));
    REQUIRE(live_bytes(7) == 100 && live_bytes(389047) == 0);
}

SCENARIO(stopping_forgets_every_block)
{
    heaptap_track_start(1);
    first_site();
    heaptap_track_stop();
    REQUIRE(heaptap_untrack(7, 0x1000) == -2 && live_bytes(7) == 0);
    heaptap_track_start(1);
    REQUIRE(!heaptap_get_traceback(7, 0x1000, NULL));
}

SCENARIO(no_room_gives_minus_one)
{
    heaptap_track_start(1);
    REQUIRE(heaptap_track(0, 1, SIZE_MAX) == 0 && heaptap_track(0, 2, 1) == -1);
    for (unsigned domain = 1; domain < 300; domain++)
        REQUIRE(heaptap_track(domain, 1, 1) == (domain < 255 ? 0 : -1));
}

static void *track_in_each_domain(void *address)
{
    for (unsigned domain = 0; domain < 200; domain++)
        REQUIRE(heaptap_track(domain, (uintptr_t)address, 10) == 0);
    return NULL;
}

SCENARIO(racing_threads_make_one_heap_a_domain)
{
    pthread_t threads[4];

    heaptap_track_start(4);
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&threads[i], NULL, track_in_each_domain, &threads[i]) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (unsigned domain = 0; domain < 200; domain++)
        REQUIRE(live_bytes(domain) == 40);
}
