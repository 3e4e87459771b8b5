// Selections, call trees and the formats made from them, on profiles built by hand.
#include <string.h>

#include "daemon/analysis/totals/flame.h"
#include "daemon/analysis/totals/ranking.h"
#include "daemon/analysis/totals/shown_site.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/history.h"
#include "daemon/report/formats.h"
#include "daemon/report/text/text.h"
#include "test/unit/unit.h"

#define assert_has(text, part) \
    ck_assert_msg(strstr(text, part), "'%s' is not in:\n%.3000s", part, text)

static struct profile *profile;
static struct query query;
static char *output;

static void set_up(void)
{
    profile = profile_create();
    profile->is_launch = profile->is_finished = true;
    query = (struct query){0};
    output = NULL;
}

static void tear_down(void)
{
    profile_destroy(profile);
    array_free(&query.heaps);
    array_free(&query.tags);
    array_free(&query.wrappers);
    free(output);
}

static struct profile_process *add_process(uint32_t pid)
{
    struct profile_process *process = array_push(&profile->processes);

    *process = (struct profile_process){.pid = pid, .name = profile_string(profile, "app")};
    return process;
}

// Adds a heap to the newest process. Sites go to the newest heap.
static struct profile_heap *add_heap(const char *name, uint64_t interval)
{
    if (profile->processes.count == 0)
        add_process(1);

    struct profile_heap *heap = array_push(&profile->heaps);
    *heap = (struct profile_heap){(uint32_t)profile->processes.count - 1,
                                  profile_string(profile, name), interval, interval};
    return heap;
}

static uint32_t call(uint32_t caller, const char *function)
{
    struct profile_line line = {profile_string(profile, function)};
    return profile_node(profile, caller, profile_named_location(profile, &line, 1));
}

static uint32_t stack(const char *functions)
{
    char *copy = memory_copy_text(functions);
    uint32_t node = 0;

    for (char *rest = copy; rest;)
        node = call(node, strsep(&rest, ";"));
    free(copy);
    return node;
}

static uint32_t add_site(uint32_t node, uint64_t peak, uint64_t live)
{
    uint32_t heap = (uint32_t)profile->heaps.count - 1;
    uint64_t interval = profile->heaps.items[heap].interval;
    uint32_t site = profile_site(profile, &(struct profile_site){heap, node});
    struct site_totals totals = {.peak = tally_of_sample(peak, interval)};

    if (live)
        totals.live = tally_of_sample(live, interval);
    totals.allocated = totals.peak;
    tally_add(&totals.allocated, &totals.live);
    profile_set_totals(profile, site, &totals);
    return site;
}

static void ask_for(enum metric metric)
{
    query.has_metric = true;
    query.metric = metric;
}

static const char *written(enum format_index format)
{
    struct selection selection;
    struct error error;
    size_t size;

    free(output);
    FILE *stream = open_memstream(&output, &size);
    ck_assert_int_eq(selection_make(&selection, profile, &query, &error), 0);
    ck_assert_int_eq(FORMATS[format].write(stream, &selection), 0);
    fclose(stream);
    selection_free(&selection);
    return output;
}

static const char *summary(void)
{
    size_t size;

    free(output);
    FILE *stream = open_memstream(&output, &size);
    summary_write(stream, profile, &(struct query){0}, false);
    fclose(stream);
    return output;
}

static void assert_folded(const char *expected)
{
    ck_assert_str_eq(written(FORMAT_FOLDED), expected);
}

START_TEST(a_finished_launch_shows_its_peak_and_any_other_what_is_live)
{
    add_heap("h", 1);
    add_site(stack("main"), 100, 7);
    assert_folded("h;main 100\n");

    profile->is_finished = false;
    assert_folded("h;main 7\n");

    profile->lacks = LACKS_LIVE | LACKS_PEAK;
    assert_folded("h;main 107\n");
}

START_TEST(a_metric_or_heap_that_is_not_there_is_refused)
{
    struct selection selection;
    struct error error;

    add_heap("pool", 1);
    profile->lacks = LACKS_PEAK;
    ask_for(METRIC_PEAK);
    ck_assert_int_lt(selection_make(&selection, profile, &query, &error), 0);
    assert_has(error.text, "try --metric live");
    selection_free(&selection);

    ask_for(METRIC_LIVE);
    *array_push(&query.heaps) = "arena*";
    ck_assert_int_lt(selection_make(&selection, profile, &query, &error), 0);
    assert_has(error.text, "no heap matches 'arena*'; try 'pool'");
    selection_free(&selection);
}

START_TEST(heaps_of_one_name_add_up_but_their_peaks_do_not)
{
    add_heap("h", 1);
    add_site(stack("main;f"), 100, 1);
    add_process(2);
    add_heap("h", 1);
    add_site(stack("main;f"), 300, 2);
    add_heap("other", 1);
    add_site(stack("main;f"), 50, 4);

    assert_folded("h;app (pid 2);main;f 300\nh;app (pid 1);main;f 100\nother;main;f 50\n");
    assert_has(summary(), "in app (pid 2), the highest of 2");
    assert_has(written(FORMAT_TEXT), "peak            300 B exact");
    ck_assert_ptr_null(strstr(written(FORMAT_TEXT), "400 B"));
    ck_assert_ptr_null(strstr(written(FORMAT_SVG), "400 B"));

    ask_for(METRIC_LIVE);
    assert_folded("h;main;f 3\nother;main;f 4\n");
}

START_TEST(a_snapshot_shows_each_site_as_it_was_then)
{
    add_heap("h", 1);
    add_site(stack("main;steady"), 1, 5);
    add_site(stack("main;growing"), 1, 10);
    history_take(profile, SECOND, 0);
    add_site(stack("main;growing"), 1, 20);
    history_take(profile, 2 * SECOND, 0);
    add_site(stack("main;growing"), 1, 30);
    add_site(stack("main;late"), 1, 40);

    query.moment = MOMENT_SNAPSHOT;
    query.snapshot = 1;
    assert_folded("h;main;steady 5\nh;main;growing 20\n");
}

START_TEST(inlined_calls_are_frames_and_nameless_ones_are_offsets)
{
    struct profile_module module = {profile_string(profile, "/usr/lib/libz.so.1")};
    uint32_t library = profile_module(profile, &module);
    struct profile_line lines[] = {{profile_string(profile, "inner")},
                                   {profile_string(profile, "outer")}};
    uint32_t node = profile_node(profile, 0, profile_named_location(profile, lines, 2));

    add_heap("h", 1);
    add_site(profile_node(profile, node, profile_location(profile, library, 0x1a2b)), 9, 0);
    add_site(0, 4, 0);
    assert_folded("h;outer;inner;libz.so.1+0x1a2b 9\nh;[no stack] 4\n");
}

START_TEST(well_known_wrappers_fold_only_at_the_inner_end)
{
    add_heap("h", 1);
    add_site(stack("main;std::allocator<int>::allocate(unsigned long);operator new(long)"), 1, 0);
    add_site(stack("main;xmalloc"), 2, 0);
    add_site(stack("main;xmalloc;on_failure"), 4, 0);
    add_site(stack("xmalloc"), 8, 0);
    assert_folded("h;main 3\nh;main;xmalloc;on_failure 4\nh;xmalloc 8\n");
}

START_TEST(a_named_wrapper_folds_with_all_that_it_calls)
{
    add_heap("h", 1);
    add_site(stack("main;load;Pool<int>::take(int);refill"), 1, 0);
    add_site(stack("main;load;Pool<int>::take(int);refill;grow"), 2, 0);
    add_site(stack("main;load"), 4, 0);
    *array_push(&query.wrappers) = "Pool::take";
    assert_folded("h;main;load 7\n");
}

START_TEST(rounded_lines_add_up_to_the_total)
{
    // At an interval of 64, a 64-byte block stands for 1 / (1 - 1/e) = 1.582 blocks.
    add_heap("h", 64);
    for (int i = 0; i < 100; i++)
        add_site(call(0, units_count(i).text), 64, 0);
    query.in_blocks = true;

    long sum = 0;
    for (const char *next = written(FORMAT_FOLDED); (next = strchr(next, ' ')); next++)
        sum += strtol(next, NULL, 10);
    ck_assert_int_eq(sum, 158);
}

START_TEST(a_flamegraph_sums_what_it_cannot_keep)
{
    struct selection selection;
    struct call_tree tree;
    struct error error;

    add_heap("h", 1);
    add_site(stack("main;large"), 9000, 0);
    for (int i = 0; i < 1000; i++)
        add_site(call(stack("main"), units_count(i).text), 1, 0);
    ck_assert_int_eq(selection_make(&selection, profile, &query, &error), 0);
    call_tree_init(&tree, &selection, 0);
    call_tree_build(&tree, &selection.heaps.items[0], METRIC_PEAK);

    flame boxes = flame_make(&tree, 0, 100);
    ck_assert_uint_eq(boxes.count, 4);
    ck_assert_double_eq(boxes.items[2].total.bytes, 9000);
    ck_assert_uint_eq(boxes.items[3].summed, 1000);
    ck_assert_double_eq(boxes.items[3].offset, 9000);
    ck_assert_double_eq(boxes.items[3].total.bytes, 1000);

    array_free(&boxes);
    call_tree_free(&tree);
    selection_free(&selection);
}

START_TEST(a_very_deep_stack_is_written_in_every_text_format)
{
    uint32_t node = 0;

    add_heap("h", 1);
    for (int i = 0; i < 100000; i++)
        node = call(node, "recurse");
    add_site(node, 777, 0);
    const char *text = written((enum format_index)_i);
    assert_has(text, "777");
}

START_TEST(losses_are_shown_in_every_text_format)
{
    struct profile_heap *heap = add_heap("h", 1);

    heap->lost_samples = 3;
    heap->lost_bytes = 2048;
    heap->lost_frees = 1;
    add_site(stack("main"), 100, 0);
    profile_note(profile, PROFILE_NONE, true, "the file is cut short");

    const char *text = written((enum format_index)_i);
    assert_has(text, "lost 3 samples, standing for 2.00 KiB");
    assert_has(text, "lost 1 free,");
    assert_has(text, "the file is cut short");
    assert_has(summary(), "100 B incomplete");
}

START_TEST(an_uncorrected_peak_is_labelled_and_few_samples_are_warned_of)
{
    // One sample of 64 bytes stands for 64 / (1 - e^(-1/64)) = 4128 bytes.
    add_heap("h", 4096);
    add_site(stack("main"), 64, 0);

    const char *text = summary();
    assert_has(text, "4.03 KiB -82% +460%");
    assert_has(text, "not corrected for sampling");
    assert_has(text, "rests on only 1 sample;");
    assert_has(text, "0 B < 12.0 KiB");
}

START_TEST(a_large_block_in_a_sampled_heap_does_not_look_exact)
{
    // Three intervals may have gone unseen: 12 KiB is 1.2% of 1 MiB.
    add_heap("h", 4096);
    add_site(stack("main"), 1 << 20, 0);
    assert_has(summary(), "1.00 MiB ±1.2%");
}

START_TEST(findings_are_shown_in_every_text_format)
{
    add_heap("h", 1);
    add_site(stack("main"), 100, 0);
    struct profile_finding finding = {0, profile_string(profile, "a block was freed twice"),
                                      stack("main;second"), stack("main;first")};
    *array_push(&profile->findings) = finding;
    *array_push(&profile->findings) = finding;

    // The page lists them one by one.
    assert_has(written((enum format_index)_i),
               _i == FORMAT_HTML ? "a block was freed twice\"}],\"findingCount\":2"
                                 : "a block was freed twice, 2 times");
    assert_has(summary(), "finding: a block was freed twice, 2 times\n"
                          "    in second ← main\n"
                          "    earlier call in first ← main\n");
}

START_TEST(tags_are_summed_and_can_be_picked)
{
    add_heap("h", 1);
    uint32_t site = add_site(stack("main;f"), 300, 0);
    profile->sites.items[site].tag = profile_string(profile, "cache");
    add_site(stack("main;g"), 100, 0);

    assert_has(written(FORMAT_TEXT), "75.0%         300 B exact       cache\n"
                                     "    25.0%         100 B exact       [no tag]\n");
    *array_push(&query.tags) = "ca*";
    assert_folded("h;main;f 300\n");
}

START_TEST(requested_bytes_are_set_beside_capacity_and_rss)
{
    add_process(1)->peak_rss = 8192;
    add_heap("h", 1)->peak_capacity = 4096;
    add_site(stack("main"), 100, 0);
    assert_has(written(FORMAT_TEXT), "100 B requested · 4.00 KiB reserved · 8.00 KiB resident");
}

START_TEST(the_summary_tells_what_went_wrong)
{
    struct profile_process *process = add_process(42);

    process->ending = PROCESS_KILLED;
    process->ending_code = 9;
    process->joined_late = true;
    add_heap("h", 1)->widest_interval = 8192;
    uint32_t site = add_site(stack("[cut];f"), 100, 0);
    profile->sites.items[site].is_cut = true;

    const char *text = summary();
    assert_has(text, "app (pid 42) was killed by signal 9");
    assert_has(text, "earlier allocations are not in this profile");
    assert_has(text, "widened to 8.00 KiB");
    assert_has(text, "stacks are cut short for 100 B");
    ck_assert_ptr_null(strstr(text, " exact "));
}

START_TEST(an_empty_profile_says_why)
{
    assert_has(summary(), "no process loaded libheaptap");
    add_process(1);
    assert_has(summary(), "no heap was registered");
    add_heap("h", 4096);
    assert_has(summary(), "too few bytes for an interval of 4.00 KiB");
}

// Returns each row as text. The stacks have the user's code, libraries and allocators anywhere.
static char *list_sites(const struct selection *selection, uint32_t callers)
{
    struct memory_stream text;
    struct call_tree tree;

    memory_stream_open(&text);
    call_tree_init_sites(&tree, selection, 0, callers);
    struct ranking ranking = ranking_of_stacks(&tree, &selection->heaps.items[0], METRIC_ALLOCATED,
                                               SHOWN_CALLERS, SIZE_MAX);
    array_for_each (row, &ranking.rows) {
        struct shown_site site = shown_site_make(&tree, row->id, SHOWN_CALLERS);
        for (size_t i = 0; i < site.count; i++)
            fprintf(text.stream, "%s ", site.frames[i].name);
        fprintf(text.stream, "%.0f\n", row->tally.bytes);
        shown_site_free(&site);
    }
    array_free(&ranking.rows);
    call_tree_free(&tree);
    memory_stream_close(&text);
    return text.bytes;
}

START_TEST(a_tree_of_the_nearest_callers_ranks_sites_as_the_whole_tree_does)
{
    static const char *const names[] = {"parse",  "render", "load", "std::vector<int>::push_back",
                                        "malloc", "strdup"};
    struct selection selection;
    struct error error;

    add_heap("h", 1);
    for (uint64_t i = 0; i < 3000; i++) {
        uint32_t node = 0;
        for (uint64_t depth = 0; depth < i % 12; depth++)
            node = call(node, names[hash_pair(i, depth) % COUNT_OF(names)]);
        struct tally block = tally_of_sample(1 + hash_pair(i, 99) % 1000000, 1);
        profile_set_totals(profile, profile_site(profile, &(struct profile_site){0, node}),
                           &(struct site_totals){block});
    }
    query.keeps_all_frames = _i;
    query.has_metric = true;
    query.metric = METRIC_ALLOCATED;
    ck_assert_int_eq(selection_make(&selection, profile, &query, &error), 0);

    char *whole = list_sites(&selection, WHOLE_STACKS);
    output = list_sites(&selection, SHOWN_CALLERS);
    ck_assert_uint_gt(strlen(whole), 1000);
    ck_assert(strcmp(output, whole) == 0);
    free(whole);
    selection_free(&selection);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_finished_launch_shows_its_peak_and_any_other_what_is_live);
    tcase_add_test(tests, a_metric_or_heap_that_is_not_there_is_refused);
    tcase_add_test(tests, heaps_of_one_name_add_up_but_their_peaks_do_not);
    tcase_add_test(tests, a_snapshot_shows_each_site_as_it_was_then);
    tcase_add_test(tests, inlined_calls_are_frames_and_nameless_ones_are_offsets);
    tcase_add_test(tests, well_known_wrappers_fold_only_at_the_inner_end);
    tcase_add_test(tests, a_named_wrapper_folds_with_all_that_it_calls);
    tcase_add_test(tests, rounded_lines_add_up_to_the_total);
    tcase_add_test(tests, a_flamegraph_sums_what_it_cannot_keep);
    tcase_add_loop_test(tests, a_very_deep_stack_is_written_in_every_text_format, 0, FORMAT_PPROF);
    tcase_add_loop_test(tests, losses_are_shown_in_every_text_format, 0, FORMAT_PPROF);
    tcase_add_test(tests, an_uncorrected_peak_is_labelled_and_few_samples_are_warned_of);
    tcase_add_test(tests, a_large_block_in_a_sampled_heap_does_not_look_exact);
    tcase_add_loop_test(tests, findings_are_shown_in_every_text_format, 0, FORMAT_PPROF);
    tcase_add_test(tests, tags_are_summed_and_can_be_picked);
    tcase_add_test(tests, requested_bytes_are_set_beside_capacity_and_rss);
    tcase_add_test(tests, the_summary_tells_what_went_wrong);
    tcase_add_test(tests, an_empty_profile_says_why);
    tcase_add_loop_test(tests, a_tree_of_the_nearest_callers_ranks_sites_as_the_whole_tree_does, 0,
                        2);
}
