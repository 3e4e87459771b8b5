// The rules of <heaptap/heaptap.h> for exact heaps. Each scenario runs with and without a session.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "extended.h"

#define OPTIONS(...) ((struct heaptap_options){__VA_ARGS__})
#define ALL HEAPTAP_ALL_TAGS

// Details that put a call at a line of "driver.c".
#define AT(line)                                                                      \
    WITH(.frames = (heaptap_frame[]){heaptap_frame_named("probe", "driver.c", line)}, \
         .frame_count = 1)

REPORTER(first_site)
REPORTER(second_site)

static uint32_t heap;

static bool totals_are(heaptap_tag tag, uint64_t bytes, uint64_t blocks, uint64_t peak_bytes,
                       uint64_t peak_blocks)
{
    struct heaptap_totals totals;

    return heaptap_get_totals(heap, tag, &totals) == 0 && totals.bytes == bytes &&
           totals.blocks == blocks && totals.peak_bytes == peak_bytes &&
           totals.peak_blocks == peak_blocks;
}

SCENARIO(totals)
{
    heaptap_tag red = heaptap_tag_named("red");
    struct heaptap_block block;

    heap = exact_heap("test", OPTIONS(0));
    errno = EDOM;
    heaptap_report(heap, 1, 100, WITH(.tag = red, .weight = 100000));
    REQUIRE(heaptap_free(heap, 1, NULL, &block) == 0);
    REQUIRE(block.id == 1 && block.size == 100 && block.tag == red && block.frame_count == 0);
    REQUIRE(heaptap_free(heap, 1, NULL, &block) == -ENOENT);
    REQUIRE(heaptap_find(heap, 1, NULL) == -ENOENT);

    AHeapProfile_reportAllocation(heap, 2, 20);
    AHeapProfile_reportSample(heap, 3, 3);
    first_site(heap, 4, 0);
    first_site(heap, 2, 30);
    AHeapProfile_reportFree(heap, 4);
    REQUIRE(totals_are(ALL, 33, 2, 100, 3) && totals_are(red, 0, 0, 100, 1));
    REQUIRE(totals_are(0, 33, 2, 33, 3) && totals_are(999, 0, 0, 0, 0));

    REQUIRE(heaptap_reset_peak(heap) == 0);
    heaptap_retag(heap, 3, red);
    REQUIRE(totals_are(ALL, 33, 2, 33, 2) && totals_are(red, 3, 1, 3, 1));
    heaptap_move(heap, 3, 2);
    REQUIRE(heaptap_find(heap, 2, &block) == 0 && block.size == 3 && block.tag == red);
    REQUIRE(totals_are(ALL, 3, 1, 33, 2) && errno == EDOM);
}

static bool count_tag(void *count, heaptap_tag tag, const struct heaptap_totals *sums)
{
    REQUIRE((tag == ALL) == (*(int *)count == 0));
    REQUIRE(totals_are(tag, sums->bytes, sums->blocks, sums->peak_bytes, sums->peak_blocks));
    return ++*(int *)count;
}

static int tags_listed(void)
{
    int count = 0;

    REQUIRE(heaptap_each_tag(heap, count_tag, &count) == 0);
    return count - 1;
}

static bool replace_block(void *sum, const struct heaptap_block *block)
{
    *(uint64_t *)sum += block->size;
    return heaptap_free(heap, block->id, NULL, NULL) == 0 &&
           second_site(heap, block->id + 100, 1) >= 0;
}

static bool stop(void *count, const struct heaptap_block *block)
{
    *(uint64_t *)count += block != NULL;
    return false;
}

SCENARIO(visits)
{
    uint32_t other = exact_heap("other", OPTIONS(0));
    uint64_t sum = 0;

    heap = exact_heap("test", OPTIONS(0));
    first_site(other, 1, 5000);
    for (uint64_t id = 0; id < 8; id++)
        heaptap_report(heap, id, 1 << id, WITH(.tag = heaptap_tag_named(id % 2 ? "odd" : "even")));
    REQUIRE(heaptap_each_block(heap, replace_block, &sum) == 0 && sum == 255);
    REQUIRE(heaptap_each_block(heap, stop, &sum) == 0 && sum == 256);
    REQUIRE(tags_listed() == 3);

    REQUIRE(heaptap_free_range(heap, 101, 103) == 0 && totals_are(ALL, 5, 5, 255, 8));
    REQUIRE(heaptap_clear(heap) == 0 && totals_are(ALL, 0, 0, 0, 0) && tags_listed() == 0);
    first_site(heap, 100, 7);
    REQUIRE(totals_are(0, 7, 1, 7, 1) && heaptap_find(other, 1, NULL) == 0);
}

SCENARIO(refused_tag)
{
    heap = exact_heap("test", OPTIONS(.checks = HEAPTAP_CHECK_USE));
    first_site(heap, 1, 1);
    REQUIRE(heaptap_report(heap, 1, 1, WITH(.tag = heaptap_tag_named("twice"))) == -EEXIST);
    REQUIRE(heaptap_report(heap, 2, UINT64_MAX, WITH(.tag = heaptap_tag_named("huge"))) == -EINVAL);
    REQUIRE(tags_listed() == 1);
}

SCENARIO(stacks)
{
    struct heaptap_block blocks[3];
    struct heaptap_frame_info info;

    heap = exact_heap("test", OPTIONS(.depth = 2));
    for (volatile uint64_t id = 0; id < 2; id++)
        first_site(heap, id, 1);
    heaptap_report(heap, 2, 1, AT(5));
    for (uint64_t id = 0; id < 3; id++)
        REQUIRE(heaptap_free(heap, id, NULL, &blocks[id]) == 0);

    REQUIRE(blocks[0].frame_count == 2 && blocks[0].frames == blocks[1].frames);
    REQUIRE(heaptap_describe_frame(blocks[0].frames[0], &info) == 0 && !*info.function);
    REQUIRE((uintptr_t)info.address - (uintptr_t)first_site < 64);
    REQUIRE(strcmp(info.file, arguments[0]) == 0);
    REQUIRE(blocks[2].frame_count == 3);
    REQUIRE(blocks[2].frames[0] == heaptap_frame_named("probe", "driver.c", 5));
}

static void count_limit(void *calls, uint32_t full)
{
    REQUIRE(full == heap && heaptap_find(heap, 2, NULL) == 0);
    ++*(int *)calls;
}

SCENARIO(limit)
{
    int calls = 0;

    heap = exact_heap("test", OPTIONS(.limit = 100, .on_limit = count_limit, .data = &calls));
    first_site(heap, 1, 99);
    REQUIRE(calls == 0);
    first_site(heap, 2, 1);
    first_site(heap, 3, 50);
    REQUIRE(calls == 1);
    AHeapProfile_reportFree(heap, 1);
    AHeapProfile_reportSample(heap, 4, 1000);
    REQUIRE(calls == 2);

    REQUIRE(heaptap_configure(heap, &OPTIONS(.limit = 2000)) == 0);
    REQUIRE(first_site(heap, 5, 2000) >= 0);
}

static void evict_all(void *data, uint32_t full)
{
    heaptap_snapshot(data);
    heaptap_clear(full);
}

SCENARIO(eviction)
{
    heap = exact_heap("test", OPTIONS(.limit = 100, .on_limit = evict_all, .data = "full"));
    first_site(heap, 1, 10);
    second_site(heap, 2, 500);
}

SCENARIO(hidden_replacement)
{
    heap = exact_heap("test", OPTIONS(0));
    first_site(heap, 1, 10);
    first_site(heap, 2, 200);
    heaptap_suspend();
    second_site(heap, 1, 1);
    AHeapProfile_reportSample(heap, 2, 1);
}

static uint64_t failures_of(uint64_t seed)
{
    uint64_t failures = 0;

    REQUIRE(heaptap_configure(heap, &OPTIONS(.fail_one_in = 4, .seed = seed)) == 0);
    for (int i = 0; i < 64; i++)
        failures = failures << 1 | heaptap_should_fail(heap);
    return failures;
}

SCENARIO(failures)
{
    int count = 0;

    heap = exact_heap("test", OPTIONS(0));
    REQUIRE(!heaptap_should_fail(heap));
    uint64_t first = failures_of(1);
    REQUIRE(failures_of(2) != first && failures_of(1) == first);
    for (int i = 0; i < 40000; i++)
        count += heaptap_should_fail(heap);
    printf("%d\n", count);
}

SCENARIO(findings)
{
    uint32_t other = exact_heap("other", OPTIONS(.checks = HEAPTAP_CHECK_USE));

    heap = exact_heap("test", OPTIONS(.checks = HEAPTAP_CHECK_USE | HEAPTAP_CHECK_OVERLAPS));
    heaptap_report(heap, 0x100, 16, AT(1));
    REQUIRE(heaptap_report(heap, 0x100, 8, AT(2)) == -EEXIST);
    heaptap_report(heap, 0x110, 16, AT(3));
    heaptap_report(heap, 0x108, 0, AT(4));
    REQUIRE(heaptap_report(heap, 0x11f, 1, AT(5)) >= 0);
    REQUIRE(heaptap_free(heap, 0x11f, AT(6), NULL) == 0);
    REQUIRE(heaptap_free(heap, 0x11f, AT(7), NULL) == -ENOENT);
    REQUIRE(heaptap_free(heap, 0x999, AT(8), NULL) == -ENOENT);
    REQUIRE(heaptap_free(other, 0x100, AT(9), NULL) == -ENOENT);
    REQUIRE(heaptap_add_finding(heap, "the guard\nis damaged", AT(10)) == 0);
    REQUIRE(heaptap_free_range(heap, 0x101, 0x200) == 0);
    REQUIRE(heaptap_check_leaks(heap) == 1 && heaptap_check_leaks(other) == 0);
    REQUIRE(heaptap_count_findings(heap) == 6 && heaptap_count_findings(other) == 1);
}

SITE static void careless(void)
{
    AHeapProfile_reportFree(heap, 1);
    keep(NULL);
}

SCENARIO(late_checks)
{
    heap = exact_heap("test", OPTIONS(0));
    careless();
    first_site(heap, UINT64_MAX - 9, 100);
    REQUIRE(heaptap_count_findings(heap) == 0);

    REQUIRE(heaptap_configure(heap, &OPTIONS(.checks = 3)) == 0);
    careless();
    second_site(heap, UINT64_MAX, 1);
    REQUIRE(heaptap_count_findings(heap) == 2);
}

SCENARIO(bad_arguments)
{
    uint32_t not_exact[] = {0, sampled_heap("sampled"), 1024, UINT32_MAX};
    struct heaptap_totals sums;

    for (size_t i = 0; i < sizeof not_exact / sizeof *not_exact; i++) {
        heap = not_exact[i];
        REQUIRE(heaptap_configure(heap, &OPTIONS(0)) == -EINVAL && !heaptap_should_fail(heap));
        REQUIRE(heaptap_find(heap, 1, NULL) == -EINVAL && heaptap_clear(heap) == -EINVAL);
        REQUIRE(heaptap_each_block(heap, stop, NULL) == -EINVAL);
        REQUIRE(heaptap_each_tag(heap, count_tag, NULL) == -EINVAL);
        REQUIRE(heaptap_get_totals(heap, ALL, &sums) == -EINVAL);
        REQUIRE(heaptap_reset_peak(heap) == -EINVAL && heaptap_check_leaks(heap) == -EINVAL);
        REQUIRE(heaptap_add_finding(heap, "x", NULL) == -EINVAL && !heaptap_count_findings(heap));
    }

    heap = exact_heap("test", OPTIONS(.depth = 512));
    REQUIRE(heaptap_register_exact(AHeapInfo_create(NULL)) == 0);
    REQUIRE(heaptap_configure(heap, NULL) == -EINVAL);
    REQUIRE(heaptap_configure(heap, &OPTIONS(.depth = 513)) == -EINVAL);
    REQUIRE(heaptap_configure(heap, &OPTIONS(.checks = 4)) == -EINVAL);
    REQUIRE(heaptap_each_block(heap, NULL, NULL) == -EINVAL);
    REQUIRE(heaptap_each_tag(heap, NULL, NULL) == -EINVAL);
    REQUIRE(heaptap_get_totals(heap, ALL, NULL) == -EINVAL);
    REQUIRE(heaptap_add_finding(heap, NULL, NULL) == -EINVAL);
}

SCENARIO(overflow)
{
    heap = exact_heap("test", OPTIONS(0));
    REQUIRE(first_site(heap, 1, UINT64_MAX - 1) >= 0 && first_site(heap, 2, 1) >= 0);
    REQUIRE(first_site(heap, 3, 1) == -EINVAL && first_site(heap, 2, 2) == -EINVAL);
    REQUIRE(totals_are(ALL, UINT64_MAX, 2, UINT64_MAX, 2));
    REQUIRE(first_site(heap, 1, 5) >= 0 && totals_are(ALL, 6, 2, UINT64_MAX, 2));
}

static void allow_memory(bool is_allowed)
{
    struct rlimit space;

    REQUIRE(getrlimit(RLIMIT_AS, &space) == 0);
    space.rlim_cur = is_allowed ? space.rlim_max : 0;
    REQUIRE(setrlimit(RLIMIT_AS, &space) == 0);
}

SCENARIO(no_memory)
{
    uint64_t count = 0;
    int result;

    heap = heaptap_register_exact(AHeapInfo_create("test"));
    allow_memory(false);
    REQUIRE(first_site(heap, 0, 1) == -ENOMEM && heaptap_tag_named("no room") == 0);
    allow_memory(true);
    REQUIRE(first_site(heap, count++, 1) >= 0);

    allow_memory(false);
    while ((result = first_site(heap, count, 1)) >= 0)
        count++;
    REQUIRE(result == -ENOMEM && totals_are(ALL, count, count, count, count));
    REQUIRE(heaptap_each_block(heap, stop, NULL) == -ENOMEM);
    REQUIRE(heaptap_each_tag(heap, count_tag, NULL) == -ENOMEM);
    REQUIRE(heaptap_configure(heap, &OPTIONS(.checks = HEAPTAP_CHECK_OVERLAPS)) == -ENOMEM);
    REQUIRE(heaptap_free_range(heap, 1, count - 2) == 0 && totals_are(ALL, 2, 2, count, count));
    allow_memory(true);
    REQUIRE(heaptap_tag_named("no room") != 0);
}

SCENARIO(memory)
{
    heap = exact_heap("test", OPTIONS(0));
    heaptap_suspend();
    for (uint64_t id = 0; id < 200000; id++)
        first_site(heap, id, 1);
    printf("%lu\n", heaptap_exact_memory() / 200000);
}

static atomic_bool is_over;

static void *churn(void *unused)
{
    heaptap_suspend();
    while (!is_over) {
        REQUIRE(second_site(heap, 2, 0) == 0);
        AHeapProfile_reportFree(heap, 2);
    }
    return unused;
}

SCENARIO(forks)
{
    struct heaptap_block block;
    pthread_t thread;

    heap = exact_heap("test", OPTIONS(.depth = 4));
    first_site(heap, 1, 100);
    REQUIRE(pthread_create(&thread, NULL, churn, NULL) == 0);
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (child == 0) {
            REQUIRE(heaptap_free(heap, 1, NULL, &block) == 0 && block.size == 100);
            REQUIRE(block.frame_count == 4 && second_site(heap, 3, 7) >= 0);
            _exit(0);
        }
        await_success(child);
    }
    is_over = true;
    pthread_join(thread, NULL);
    REQUIRE(totals_are(ALL, 100, 1, 100, 2) || totals_are(ALL, 100, 1, 100, 1));
}

static volatile sig_atomic_t kept, refused;

static void report_in_handler(int signal)
{
    int result = second_site(heap, (uint64_t)signal + (uint64_t)(kept + refused), 1);

    REQUIRE(result >= 0 || result == -EBUSY);
    if (result == -EBUSY)
        refused++;
    else
        kept++;
}

SCENARIO(signals)
{
    struct heaptap_totals sums;

    heap = exact_heap("test", OPTIONS(0));
    signal(SIGALRM, report_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (refused < 20)
        REQUIRE(heaptap_find(heap, 0, NULL) == -ENOENT);
    signal(SIGALRM, SIG_IGN);

    REQUIRE(heaptap_get_totals(heap, ALL, &sums) == 0 && sums.blocks == (uint64_t)kept);
    printf("%d\n", kept + refused);
}
