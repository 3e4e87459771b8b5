// Writes a recording whose every figure and time is known, for the tests of the HTML report.
//
// With no argument: ten seconds with a snapshot each second, that at 3 s named "warm".
//
//     heap    pid  stack under main   thread  tag       live at t seconds
//     malloc  100  serve, leak        worker  requests  10 t blocks of 1 KiB
//                  serve, spike       worker            500 KiB at 5 s only, which is the peak
//                  serve, churn       worker  requests  nothing, of 10,000 t blocks of 16 B
//                  Cache<int>::grow   shop    cache     100 KiB at 1 s, and then 200 KiB
//             101  assist             helper            64 KiB
//     pool    100  steady             shop              100 + t samples of 64 B, new each second
//                  hoard              shop              100 t samples of 64 B
//
// Cache<int>::grow is inlined in main, and calls operator new. Only the pool is sampled.
//
// With the word "mill": the same times, and these stacks under main.
//
//     malloc  100  grow, at /src/a/util.c:11     300 KiB
//                  grow, at /src/a/util.c:110    100 KiB
//                  grow, at /src/b/util.c:11     200 KiB
//                  parse, a std::vector          50 KiB
//                  drain, take                   9 MiB before 5 s
//                  fill, take                    9 MiB from 5 s on
//                  small_1 to small_250          N bytes each, from 5 s on
//             101  drip                          10 t blocks of 1 KiB
//     pool    100  hoard                         as above
//
// With a number: so many distinct stacks of 1 to 1,000 sampled bytes, each 21 frames deep.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording.h"

enum { KIB = 1024, SECONDS = 10, PEAK_SECOND = 5, INTERVAL = 4096 };
enum { SHOP_MALLOC, HELPER_MALLOC, SHOP_POOL };

static struct profile *profile;

static struct profile_line line_of(const char *function, uint32_t line)
{
    return (struct profile_line){profile_string(profile, function), 0,
                                 profile_string(profile, "/src/shop.cc"), line};
}

static uint32_t call(uint32_t caller, const char *function)
{
    struct profile_line line = line_of(function, 7);
    return profile_node(profile, caller, profile_named_location(profile, &line, 1));
}

static uint32_t call_at(uint32_t caller, const char *function, const char *file, uint32_t number)
{
    struct profile_line line = line_of(function, number);

    line.file = profile_string(profile, file);
    return profile_node(profile, caller, profile_named_location(profile, &line, 1));
}

static uint32_t call_cache(void)
{
    struct profile_module module = {.path = profile_string(profile, "/bin/shop")};
    struct profile_line lines[] = {line_of("Cache<int>::grow(int)", 42), line_of("main", 9)};
    uint32_t location = profile_location(profile, profile_module(profile, &module), 0x1000);

    profile_set_lines(profile, location, lines, 2);
    return call(profile_node(profile, 0, location), "operator new(unsigned long)");
}

static uint32_t site_of(uint32_t heap, uint32_t node, const char *thread, const char *tag)
{
    struct profile_site key = {heap, node, profile_string(profile, thread),
                               profile_string(profile, tag)};
    return profile_site(profile, &key);
}

static struct tally tally_of(uint64_t count, uint64_t size, uint64_t interval)
{
    struct tally one = tally_of_sample(size, interval);
    double times = (double)count;

    return (struct tally){one.bytes * times, one.blocks * times, one.bytes_variance * times,
                          one.blocks_variance * times, count};
}

// Blocks of up to 1 KiB are freed at once, and larger ones after a second.
static void set_blocks(uint32_t index, uint64_t size, uint64_t live, uint64_t allocated)
{
    const struct profile_site *site = &profile->sites.items[index];
    uint64_t interval = profile->heaps.items[site->heap].interval;
    struct site_totals totals = {.allocated = tally_of(allocated, size, interval),
                                 .live = tally_of(live, size, interval),
                                 .peak = site->totals->peak};

    if (profile->duration == PEAK_SECOND * SECOND)
        totals.peak = totals.live;
    totals.sizes[(int)fmax(ceil(log2((double)size / 16) / 2), 0)] = (float)totals.allocated.blocks;
    totals.lifetimes[size <= KIB ? 0 : 6] = (float)(totals.allocated.blocks - totals.live.blocks);
    profile_set_totals(profile, index, &totals);
}

static void act_shop(uint64_t second)
{
    uint32_t top = call(0, "main");
    uint32_t serve = call(top, "serve");
    uint64_t cached = second < 2 ? 100 : 200;

    set_blocks(site_of(SHOP_MALLOC, call(serve, "leak"), "worker", "requests"), KIB, 10 * second,
               10 * second);
    set_blocks(site_of(SHOP_MALLOC, call(serve, "spike"), "worker", ""), 500 * (uint64_t)KIB,
               second == PEAK_SECOND, second >= PEAK_SECOND);
    set_blocks(site_of(SHOP_MALLOC, call(serve, "churn"), "worker", "requests"), 16, 0,
               10000 * second);
    set_blocks(site_of(SHOP_MALLOC, call_cache(), "shop", "cache"), KIB, cached, cached);
    set_blocks(site_of(HELPER_MALLOC, call(top, "assist"), "helper", ""), KIB, 64, 64);
    set_blocks(site_of(SHOP_POOL, call(top, "steady"), "shop", ""), 64, 100 + second, 110 * second);
    set_blocks(site_of(SHOP_POOL, call(top, "hoard"), "shop", ""), 64, 100 * second, 100 * second);
}

static void hold(uint32_t node, uint64_t kibibytes)
{
    set_blocks(site_of(SHOP_MALLOC, node, "shop", ""), KIB, kibibytes, kibibytes);
}

static void act_mill(uint64_t second)
{
    enum { SMALL_FUNCTIONS = 250, MOVED = 9 * KIB };
    uint32_t top = call(0, "main");
    bool is_late = second >= PEAK_SECOND;

    hold(call_at(top, "grow", "/src/a/util.c", 11), 300);
    hold(call_at(top, "grow", "/src/a/util.c", 110), 100);
    hold(call_at(top, "grow", "/src/b/util.c", 11), 200);
    hold(call_at(call(top, "parse"), "append", "/usr/include/c++/12/vector", 1), 50);
    hold(call(call(top, "fill"), "take"), is_late ? MOVED : 0);
    set_blocks(site_of(SHOP_MALLOC, call(call(top, "drain"), "take"), "shop", ""), KIB,
               is_late ? 0 : MOVED, MOVED);
    for (uint32_t size = 1; size <= SMALL_FUNCTIONS; size++) {
        char *name = memory_format("small_%u", size);
        set_blocks(site_of(SHOP_MALLOC, call(top, name), "shop", ""), size, is_late, is_late);
        free(name);
    }
    set_blocks(site_of(HELPER_MALLOC, call(top, "drip"), "helper", ""), KIB, 10 * second,
               10 * second);
    set_blocks(site_of(SHOP_POOL, call(top, "hoard"), "shop", ""), 64, 100 * second, 100 * second);
}

// Each of twenty levels calls one of two functions, and the innermost one of 64 that allocate.
static uint32_t stack_of(uint32_t number)
{
    enum { LEVELS = 20, ALLOCATORS = 64 };
    static uint32_t locations[2 * LEVELS + ALLOCATORS];
    uint32_t node = 0;

    for (uint32_t i = 0; i < COUNT_OF(locations) && number == 0; i++) {
        char *name = memory_format("%s_%u", i < 2 * LEVELS ? "step" : "make", i);
        struct profile_line line = line_of(name, i + 1);
        locations[i] = profile_named_location(profile, &line, 1);
        free(name);
    }
    for (uint32_t level = 0; level < LEVELS; level++)
        node = profile_node(profile, node, locations[2 * level + (number >> level & 1)]);
    return profile_node(profile, node, locations[2 * LEVELS + hash_pair(number, 0) % ALLOCATORS]);
}

// A stack allocates in one of the seconds, and one in three keeps its block.
static void act_crowd(uint64_t second, uint32_t stacks)
{
    for (uint32_t i = (uint32_t)second - 1; i < stacks; i += SECONDS) {
        uint32_t site = site_of(SHOP_POOL, stack_of(i), "shop", "");
        set_blocks(site, 1 + hash_pair(i, 1) % 1000, i % 3 == 0, 1);
        struct site_totals totals = *profile->sites.items[site].totals;
        totals.peak = totals.live;
        profile_set_totals(profile, site, &totals);
    }
    profile->heaps.items[SHOP_POOL].peak_time = profile->duration;
}

static void add_heap(uint32_t process, const char *name, uint64_t interval)
{
    *array_push(&profile->heaps) = (struct profile_heap){process, profile_string(profile, name),
                                                         interval, interval, PEAK_SECOND * SECOND};
}

static void set_stage(void)
{
    profile = profile_create();
    profile->is_launch = profile->is_finished = true;
    *array_push(&profile->processes) =
        (struct profile_process){100, 1, profile_string(profile, "shop")};
    *array_push(&profile->processes) =
        (struct profile_process){101, 100, profile_string(profile, "helper")};

    add_heap(0, "malloc", 1);
    add_heap(1, "malloc", 1);
    add_heap(0, "pool", INTERVAL);
    profile->heaps.items[SHOP_POOL].capacity = 8 << 20;
    profile->heaps.items[SHOP_POOL].peak_capacity = 16 << 20;
    *array_push(&profile->findings) =
        (struct profile_finding){SHOP_POOL, profile_string(profile, "a block was freed twice"),
                                 call(0, "free_again"), call(0, "free_first"), 2 * SECOND};
}

int main(int argc, char **argv)
{
    set_stage();
    for (uint64_t second = 1; second <= SECONDS; second++) {
        profile->duration = second * SECOND;
        if (argc > 1 && strcmp(argv[1], "mill") == 0)
            act_mill(second);
        else if (argc > 1)
            act_crowd(second, (uint32_t)strtoul(argv[1], NULL, 10));
        else
            act_shop(second);

        uint32_t name = profile_string(profile, second == 3 ? "warm" : "");
        struct profile_snapshot *snapshot = history_take(profile, profile->duration, name);
        *array_push(&snapshot->rss) = (struct snapshot_rss){0, second << 20};
    }

    struct recording_writer *writer = recording_writer_create(STDOUT_FILENO);
    int result = recording_write(writer, profile, RECORDING_WHOLE);
    recording_writer_destroy(writer);
    profile_destroy(profile);
    return result < 0;
}
