// The rules of <heaptap/heaptap.h> for any heap. Each scenario runs with and without a session.
#include <pthread.h>
#include <signal.h>

#include "extended.h"

REPORTER(first_site)
REPORTER(second_site)
REPORTER(third_site)
ALLOCATOR(seen_malloc, 111)
ALLOCATOR(hidden_malloc, 222)

SCENARIO(names)
{
    char text[1200] = "";
    struct heaptap_frame_info info;
    heaptap_tag tag = heaptap_tag_named("red");

    REQUIRE(tag && tag == heaptap_tag_named(strcpy(text, "red")));
    REQUIRE(tag != heaptap_tag_named("re") && strcmp(heaptap_tag_name(tag), "red") == 0);
    REQUIRE(heaptap_tag_named(NULL) == 0 && heaptap_tag_named("") == 0);
    REQUIRE(!*heaptap_tag_name(0) && !*heaptap_tag_name(999) && !*heaptap_tag_name(UINT32_MAX));

    memset(text, 'x', sizeof text - 1);
    tag = heaptap_tag_named(text);
    text[1000] = '\0';
    REQUIRE(tag == heaptap_tag_named(text) && strcmp(heaptap_tag_name(tag), text) == 0);

    heaptap_frame frame = heaptap_frame_named("run", "a.py", 7);
    REQUIRE(frame == heaptap_frame_named("run", "a.py", 7));
    REQUIRE(frame != heaptap_frame_named("run", "a.py", 8));
    REQUIRE(frame != heaptap_frame_named("runa", ".py", 7));
    REQUIRE(heaptap_describe_frame(frame, &info) == 0 && info.line == 7 && !info.address);
    REQUIRE(strcmp(info.function, "run") == 0 && strcmp(info.file, "a.py") == 0);
    REQUIRE(heaptap_frame_named(NULL, NULL, 0) == heaptap_frame_named("", "", 0));
    REQUIRE(heaptap_describe_frame(0, &info) == -EINVAL);
    REQUIRE(heaptap_describe_frame(UINT32_MAX, &info) == -EINVAL);
    REQUIRE(heaptap_describe_frame(frame, NULL) == -EINVAL);
}

enum { NAMERS = 4, NAMES = 3000 };

static void *name_all(void *tags)
{
    char text[16];

    for (int i = 0; i < NAMES; i++) {
        snprintf(text, sizeof text, "%d", i);
        ((heaptap_tag *)tags)[i] = heaptap_tag_named(text);
        REQUIRE(strcmp(heaptap_tag_name(((heaptap_tag *)tags)[i]), text) == 0);
    }
    return NULL;
}

SCENARIO(racing_names)
{
    static heaptap_tag tags[NAMERS][NAMES];
    pthread_t threads[NAMERS];

    for (int i = 0; i < NAMERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, name_all, tags[i]) == 0);
    for (int i = 0; i < NAMERS; i++) {
        pthread_join(threads[i], NULL);
        REQUIRE(memcmp(tags[i], tags[0], sizeof tags[0]) == 0);
    }
}

SCENARIO(weights)
{
    uint32_t heap = sampled_heap("test");

    printf("%d\n", heaptap_report(heap, 1, 100, WITH(.weight = 5000)));
    heaptap_report(heap, 2, 10, WITH(.weight = 300));
    AHeapProfile_reportFree(heap, 2);
}

static void *allocate_untagged(void *heap)
{
    first_site(*(uint32_t *)heap, 9, 1);
    return NULL;
}

SCENARIO(tags)
{
    uint32_t heap = sampled_heap("test");
    heaptap_tag request = heaptap_tag_named("request");
    pthread_t thread;

    REQUIRE(heaptap_set_tag(request) == 0);
    seen_malloc();
    AHeapProfile_reportAllocation(heap, 1, 10);
    heaptap_report(heap, 2, 200, WITH(.tag = heaptap_tag_named("own")));
    heaptap_report(heap, 3, 3000, WITH(.tag = 999));
    REQUIRE(pthread_create(&thread, NULL, allocate_untagged, &heap) == 0);
    pthread_join(thread, NULL);
    REQUIRE(heaptap_set_tag(999) == request && heaptap_set_tag(0) == 0);
    heaptap_report(heap, 4, 40000, NULL);
}

SCENARIO(retag)
{
    uint32_t heap = sampled_heap("test");

    heaptap_set_tag(heaptap_tag_named("young"));
    for (uint64_t id = 1; id <= 4; id++)
        first_site(heap, id, 1 << id);
    heaptap_retag(heap, 1, heaptap_tag_named("old"));
    heaptap_retag(heap, 2, heaptap_tag_named("old"));
    heaptap_retag(heap, 3, 0);
    heaptap_retag(heap, 4, 999);
    heaptap_retag(heap, 5, heaptap_tag_named("old"));
    AHeapProfile_reportFree(heap, 1);
}

SITE static void wrapper(uint32_t heap, uint64_t id, uint64_t size)
{
    heaptap_report(heap, id, size, WITH(.caller = __builtin_return_address(0)));
    keep(NULL);
}

SCENARIO(frames)
{
    uint32_t heap = sampled_heap("test");
    heaptap_frame named[] = {heaptap_frame_named("inner", "a.py", 3), 0, UINT32_MAX,
                             heaptap_frame_named("outer", "b.py", 9)};

    heaptap_report(heap, 1, 1, WITH(.frames = named, .frame_count = 4));
    heaptap_report(heap, 2, 2, WITH(.frames = named, .frame_count = 4, .frames_only = true));
    wrapper(heap, 3, 3);
    heaptap_report(heap, 4, 4, WITH(.frame_count = 4));
    heaptap_report(heap, 5, 5, WITH(.frames_only = true));
    heaptap_report(heap, 6, 6, WITH(.caller = &heap));
    keep(NULL);
}

static struct heaptap_provided_frame runtime_frames[4];
static uint32_t provided_heap;
static int provider_calls;

static uint32_t provide(struct heaptap_provided_frame *provided, uint32_t most)
{
    uint32_t count = most < 4 ? most : 4;

    provider_calls++;
    free(hidden_malloc());
    errno = EDOM;
    memcpy(provided, runtime_frames, count * sizeof *runtime_frames);
    provided[0].frame = heaptap_frame_named("builtin", NULL, 0);
    return count;
}

SITE static void native_leaf(int signal)
{
    errno = signal;
    REQUIRE(heaptap_set_frame_provider(provide) == NULL);
    first_site(provided_heap, 1, 100);
    seen_malloc();
    heaptap_report(provided_heap, 2, 200, WITH(.frames_only = true));
    REQUIRE(heaptap_set_frame_provider(NULL) == provide && errno == signal);
}

SITE static void inner_loop(void)
{
    char marker;

    runtime_frames[1] =
        (struct heaptap_provided_frame){heaptap_frame_named("c", "", 0), keep(&marker)};
    runtime_frames[2] = (struct heaptap_provided_frame){heaptap_frame_named("b", "", 0), NULL};
    if (arguments[2]) {
        signal(SIGUSR1, native_leaf);
        raise(SIGUSR1);
    } else {
        native_leaf(0);
    }
    keep(&marker);
}

SITE static void glue(void)
{
    inner_loop();
    keep(NULL);
}

SCENARIO(provider)
{
    char marker;

    provided_heap = sampled_heap("test");
    runtime_frames[3] =
        (struct heaptap_provided_frame){heaptap_frame_named("a", "", 0), keep(&marker)};
    glue();
    printf("%d\n", provider_calls);
}

SCENARIO(stray_marker)
{
    provided_heap = sampled_heap("test");
    runtime_frames[3] =
        (struct heaptap_provided_frame){heaptap_frame_named("a", "", 0), &provided_heap};
    glue();
    keep(NULL);
}

static heaptap_tag task_tag;

static heaptap_tag provide_tag(heaptap_tag thread_tag)
{
    return task_tag ? task_tag : thread_tag;
}

SCENARIO(tag_provider)
{
    uint32_t heap = sampled_heap("test");

    heaptap_set_tag(heaptap_tag_named("thread"));
    REQUIRE(heaptap_set_tag_provider(provide_tag) == NULL);
    heaptap_report(heap, 1, 1, NULL);
    task_tag = heaptap_tag_named("task");
    heaptap_report(heap, 2, 2, NULL);
    heaptap_report(heap, 3, 3, WITH(.tag = heaptap_tag_named("report")));
    task_tag = 12345; // no tag
    heaptap_report(heap, 4, 4, NULL);
    REQUIRE(heaptap_set_tag_provider(NULL) == provide_tag);
    heaptap_report(heap, 5, 5, NULL);
}

SCENARIO(stack_depth)
{
    printf("%u\n", heaptap_stack_depth());
}

SCENARIO(suspend)
{
    uint32_t heap = sampled_heap("test");
    uint32_t exact = exact_heap("exact", (struct heaptap_options){0});
    void *block = seen_malloc();

    heaptap_resume(); // one too many
    first_site(heap, 1, 10);
    heaptap_suspend();
    heaptap_suspend();
    heaptap_resume();
    hidden_malloc();
    REQUIRE(second_site(heap, 2, 20) == 0 && !AHeapProfile_reportSample(heap, 3, 30));
    REQUIRE(second_site(exact, 4, 40) == 0 && heaptap_find(exact, 4, NULL) == 0);
    REQUIRE(heaptap_countdown_report(&(struct heaptap_countdown){-1}, heap, 5, 50, NULL) == 0);
    AHeapProfile_reportFree(heap, 1);
    free(block);

    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, allocate_untagged, &heap) == 0);
    pthread_join(thread, NULL);
    heaptap_resume();
    third_site(heap, 6, 600);
    seen_malloc();
}

SCENARIO(ranges)
{
    uint32_t heap = sampled_heap("test");
    uint32_t whole = sampled_heap("whole");

    for (uint64_t id = 0; id < 16; id++) {
        first_site(heap, id, 1 << id);
        first_site(whole, id - 8, 1);
    }
    REQUIRE(heaptap_free_range(heap, 4, 7) == 0 && heaptap_free_range(heap, 15, 15) == 0);
    REQUIRE(heaptap_free_range(heap, 3, 2) == -EINVAL);
    second_site(heap, 5, 1 << 20);
    REQUIRE(heaptap_free_range(whole, 0, UINT64_MAX) == 0);
}

SCENARIO(moves)
{
    uint32_t heap = sampled_heap("test");

    first_site(heap, 1, 1);
    second_site(heap, 2, 20);
    third_site(heap, 3, 300);
    third_site(heap, 4, 4000);
    heaptap_move(heap, 1, 2);
    heaptap_move(heap, 2, 2);
    AHeapProfile_reportFree(heap, 1);
    heaptap_move(heap, 3, 30);
    AHeapProfile_reportFree(heap, 30);
    heaptap_move(heap, 99, 4); // an unsampled block lands on a sampled one
}

static bool swap_1_and_2(void *calls, uint64_t *id)
{
    ++*(int *)calls;
    REQUIRE(heaptap_tag_named("no lock is held") && heaptap_snapshot("sweeping"));
    *id = 3 - *id;
    return *id != 0;
}

SCENARIO(sweep)
{
    uint32_t heap = sampled_heap("test");
    int calls = 0;

    first_site(heap, 1, 1);
    second_site(heap, 2, 20);
    third_site(heap, 3, 300);
    first_site(sampled_heap("other"), 3, 4000);
    REQUIRE(heaptap_sweep(heap, swap_1_and_2, &calls) == 0);
    AHeapProfile_reportFree(heap, 1);
    printf("%d\n", calls);

    REQUIRE(heaptap_sweep(heap, NULL, NULL) == -EINVAL);
    heap = exact_heap("exact", (struct heaptap_options){0});
    REQUIRE(heaptap_sweep(heap, swap_1_and_2, &calls) == -EINVAL);
}

SCENARIO(capacity)
{
    uint32_t heap = sampled_heap("test");

    heaptap_set_capacity(heap, 100 << 20);
    first_site(heap, 1, 1 << 20);
}

SCENARIO(snapshots)
{
    uint32_t heap = sampled_heap("test");
    char name[100] = "";

    first_site(heap, 1, 100);
    printf("%d\n", heaptap_snapshot("loaded"));
    first_site(heap, 2, 20);
    AHeapProfile_reportFree(heap, 1);
    heaptap_snapshot(NULL);
    heaptap_snapshot(memset(name, 'x', sizeof name - 1));
    first_site(heap, 3, 3);
}

SCENARIO(bad_heaps)
{
    uint32_t exact = exact_heap("exact", (struct heaptap_options){0});
    uint32_t heaps[] = {0, 200, 256, 257, 1024, exact + 1, exact % 256, UINT32_MAX};

    for (size_t i = 0; i < sizeof heaps / sizeof *heaps; i++) {
        struct heaptap_countdown countdown = {-1};
        uint32_t heap = heaps[i];

        REQUIRE(heaptap_report(heap, 1, 1, NULL) == -EINVAL);
        REQUIRE(heaptap_report(heap, 1, 1, WITH(.weight = 1)) == -EINVAL);
        REQUIRE(heaptap_countdown_report(&countdown, heap, 1, 1, NULL) == -EINVAL);
        REQUIRE(heaptap_free_range(heap, 0, UINT64_MAX) == -EINVAL);
        REQUIRE(heaptap_sweep(heap, swap_1_and_2, NULL) == -EINVAL);
        REQUIRE(heaptap_free(heap, 1, NULL, NULL) == -EINVAL);
        heaptap_retag(heap, 1, 0);
        heaptap_move(heap, 1, 2);
        heaptap_set_capacity(heap, 1);
    }
}

SCENARIO(extreme_sizes)
{
    uint32_t heap = sampled_heap("test");

    first_site(heap, 1, 0);
    REQUIRE(second_site(heap, 2, UINT64_MAX) >= 0);
    REQUIRE(heaptap_report(heap, 3, 0, WITH(.weight = UINT64_MAX)) >= 0);
    REQUIRE(heaptap_report(heap, 4, UINT64_MAX, WITH(.weight = 1)) >= 0);
    heaptap_free_range(heap, 2, 4);
    third_site(sampled_heap("later"), 1, 77);
}
