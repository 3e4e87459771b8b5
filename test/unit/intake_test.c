// The intake's refusals and limits. translator_test.c checks its totals.
#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/intake/intake.h"
#include "test/unit/unit.h"

// A stack's frames, which follow the sample in `words`, are 0 unless they are set.
union record {
    struct record_header header;
    struct record_sample sample;
    struct record_free free;
    struct record_heap heap;
    struct record_module module;
    struct record_frame frame;
    uint32_t words[10];
};

#define SAMPLE(bytes, ...)                                \
    {                                                     \
        .sample = { {bytes, RECORD_SAMPLE}, __VA_ARGS__ } \
    }
#define FREE(bytes, ...)                              \
    {                                                 \
        .free = { {bytes, RECORD_FREE}, __VA_ARGS__ } \
    }
#define HEAP(bytes, ...)                              \
    {                                                 \
        .heap = { {bytes, RECORD_HEAP}, __VA_ARGS__ } \
    }
#define SIXTEEN "0123456789abcdef"

// Heap 1 is exact and heap 2 is off. Slot 0 is live and slot 1 is free. There is one frame.
static const union record OPENING[] = {
    HEAP(80, 1, 1, "on"),
    HEAP(80, 2, 0, "off"),
    {.frame = {{16, RECORD_FRAME}, .address = 4096}},
    SAMPLE(32, .slot = 0, .size = 100, .heap = 1),
    SAMPLE(32, .slot = 1, .size = 100, .heap = 1),
    FREE(16, .slot = 1),
};

static const struct {
    const char *complaint;
    union record record;
} MALFORMED[] = {
    {"impossible size", FREE(20, .slot = 0)},
    {"impossible size", FREE(MAX_RECORD_SIZE + 8, .slot = 0)},
    {"unknown type", {.header = {16, 0}}},
    {"unknown type", {.header = {16, UINT8_MAX}}},
    {"too short", FREE(0, .slot = 0)},
    {"too short", FREE(8, .slot = 0)},
    {"too short", SAMPLE(24, .slot = 1, .heap = 1)},
    {"too short", HEAP(72, 3, 1, "short")},
    {"too short", {.header = {16, RECORD_THREAD}}},
    {"too short", {.header = {56, RECORD_MODULE}}},
    {"too short", {.header = {8, RECORD_FRAME}}},
    {"a sample that", SAMPLE(32, .slot = 1, .heap = 2)},
    {"a sample that", SAMPLE(32, .slot = 1, .heap = 3)},
    {"a sample that", SAMPLE(32, .slot = 1, .heap = HEAP_IDS)},
    {"a sample that", SAMPLE(32, .slot = 1, .heap = 1, .widening = MAX_WIDENING + 1)},
    {"a sample that", SAMPLE(40, .slot = 1, .heap = 1, .depth = 3)},
    {"a sample that", SAMPLE(MAX_RECORD_SIZE, .slot = 1, .heap = 1, .depth = MAX_DEPTH + 1)},
    {"a sample that", {.sample = {{32, RECORD_SAMPLE, SAMPLE_CONTINUED}, .slot = 1, .heap = 1}}},
    {"a record of order", {.header = {32, RECORD_ORDER}}},
    {"not free", SAMPLE(32, .slot = 0, .heap = 1)},
    {"not free", SAMPLE(32, .slot = 3 + MOST_SKIPPED_SLOTS, .heap = 1)},
    {"unknown frame", SAMPLE(40, .slot = 1, .heap = 1, .depth = 1)},
    {"not live", FREE(16, .slot = 1)},
    {"not live", FREE(16, .slot = 2)},
    {"not live", FREE(24, .slot = 0)},
    {"a heap that", HEAP(80, 1, 1, "again")},
    {"a heap that", HEAP(80, HEAP_IDS, 1, "beyond")},
    {"a heap that", HEAP(80, 3, MAX_INTERVAL + 1, "wide")},
    {"a heap that", HEAP(88, 3, 1, "long")},
    {"a heap that", HEAP(80, 3, 1, SIXTEEN SIXTEEN SIXTEEN SIXTEEN)},
    {"a thread that", {.header = {32, RECORD_THREAD}}},
    {"a module that", {.module = {{72, RECORD_MODULE}, .build_id_size = MAX_BUILD_ID_SIZE + 1}}},
    {"a frame that", {.frame = {{16, RECORD_FRAME}, .module = 1}}},
};

static struct intake *intake;
static struct error error;
static size_t used;

// The copy has just the record's size, so that ASan sees any read beyond it.
static int offer(const union record *record)
{
    size_t size = record->header.size ? record->header.size : sizeof record->header;
    char *bytes = memory_zeroed(size, 1);

    memcpy(bytes, record, size < sizeof *record ? size : sizeof *record);
    int result = intake_read(intake, bytes, size, size, &used, &error);
    free(bytes);
    return result;
}

static void open_stream(uint64_t snapshot_above)
{
    intake = intake_create(&(struct intake_options){.snapshot_above = snapshot_above});
    for (size_t i = 0; i < COUNT_OF(OPENING); i++) {
        ck_assert_int_eq(offer(&OPENING[i]), 0);
        ck_assert_uint_eq(used, OPENING[i].header.size);
    }
}

START_TEST(a_malformed_record_is_refused_and_changes_no_total)
{
    struct update update;

    open_stream(0);
    ck_assert_int_eq(offer(&MALFORMED[_i].record), -EPROTO);
    ck_assert_msg(strstr(error.text, MALFORMED[_i].complaint), "%s", error.text);
    ck_assert_uint_eq(used, 0);

    intake_take_update(intake, &update);
    ck_assert_uint_eq(update.heaps.count, 1);
    ck_assert_uint_eq(update.totals.count, 1);
    ck_assert_double_eq(update.totals.items[0].totals.allocated.bytes, 200);
    ck_assert_double_eq(update.totals.items[0].totals.live.bytes, 100);
    update_clear(&update);
    intake_destroy(intake);
}

START_TEST(a_frame_must_be_announced_before_a_stack_uses_it)
{
    union record record = SAMPLE(40, .slot = 1, .heap = 1, .depth = 1);

    open_stream(0);
    record.words[sizeof record.sample / sizeof *record.words] = 2;
    ck_assert_int_eq(offer(&record), -EPROTO);
    ck_assert_int_eq(offer(&OPENING[2]), 0);
    ck_assert_int_eq(offer(&record), 0);
    intake_destroy(intake);
}

START_TEST(a_snapshot_is_due_above_the_threshold_and_then_above_twice_that)
{
    static const char *const names[] = {NULL, NULL, "above-300B", NULL, NULL, "above-600B"};

    open_stream(300);
    for (uint32_t i = 0; i < COUNT_OF(names); i++) {
        union record record = SAMPLE(32, .slot = i + 1, .size = 100, .heap = 1);
        ck_assert_int_eq(offer(&record), 0);
        char *name = intake_take_snapshot_name(intake);
        ck_assert_pstr_eq(name, names[i]);
        free(name);
    }
    intake_destroy(intake);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_malformed_record_is_refused_and_changes_no_total, 0,
                        COUNT_OF(MALFORMED));
    tcase_add_test(tests, a_frame_must_be_announced_before_a_stack_uses_it);
    tcase_add_test(tests, a_snapshot_is_due_above_the_threshold_and_then_above_twice_that);
}
