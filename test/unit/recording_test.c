#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording_format.h"
#include "test/unit/sample_profile.h"
#include "test/unit/unit.h"

struct bytes {
    uint8_t data[4096];
    size_t size;
};

static struct error error;

// Closes the file. Returns NULL if it is refused.
static struct profile *read_file(int fd)
{
    struct profile *profile = NULL;
    lseek(fd, 0, SEEK_SET);
    int status = recording_read(fd, "it", &profile, &error);
    ck_assert_int_eq(status == 0, profile != NULL);
    close(fd);
    return profile;
}

static int written(const struct profile *profile, enum recording_extent extent)
{
    int fd = file_of_bytes("", 0);
    struct recording_writer *writer = recording_writer_create(fd);
    ck_assert_int_eq(recording_write(writer, profile, extent), 0);
    ck_assert_int_eq(recording_writer_size(writer), lseek(fd, 0, SEEK_END));
    recording_writer_destroy(writer);
    return fd;
}

static struct bytes bytes_of(int fd)
{
    struct bytes bytes;
    bytes.size = pread(fd, bytes.data, sizeof bytes.data, 0);
    ck_assert_uint_lt(bytes.size, sizeof bytes.data);
    close(fd);
    return bytes;
}

// The sample as a session would write it, and the size of the file at its first snapshot.
static struct bytes appended_sample(size_t *first_size)
{
    int fd = file_of_bytes("", 0);
    struct recording_writer *writer = recording_writer_create(fd);
    struct profile *profile = sample_profile_begin();

    ck_assert_int_eq(recording_write(writer, profile, RECORDING_WHOLE), 0);
    *first_size = recording_writer_size(writer);
    sample_profile_finish(profile);
    ck_assert_int_eq(recording_append(writer, profile), 0);
    recording_writer_destroy(writer);
    profile_destroy(profile);
    return bytes_of(fd);
}

#define SAME(field) (left->field == right->field)
#define SAME_BYTES(field) same_bytes(&left->field, &right->field, sizeof left->field)
#define SAME_ITEMS(array, same)                                                                \
    (SAME(array.count) && same_items(left->array.items, right->array.items, left->array.count, \
                                     sizeof *left->array.items, same))

static bool same_bytes(const void *left, const void *right, size_t size)
{
    return memcmp(left, right, size) == 0;
}

static bool same_items(const void *left, const void *right, size_t count, size_t size,
                       bool (*same)(const void *, const void *))
{
    for (size_t i = 0; i < count * size; i += size) {
        const char *first = (const char *)left + i;
        const char *second = (const char *)right + i;
        if (!(same ? same(first, second) : same_bytes(first, second, size)))
            return false;
    }
    return true;
}

#define COMPARISON(name, type, condition)                      \
    static bool name(const void *first, const void *second)    \
    {                                                          \
        __typeof__(type) const *left = first, *right = second; \
        return condition;                                      \
    }

COMPARISON(same_string, char *, strcmp(*left, *right) == 0)
COMPARISON(same_module, struct profile_module,
           SAME(path) && SAME(build_id) && SAME(stamp) && SAME(start) && SAME(end) && SAME(bias) &&
               SAME(is_executable))
COMPARISON(same_location, struct profile_location,
           SAME(address) && SAME(module) && SAME(first_line) && SAME(line_count))
COMPARISON(same_process, struct profile_process,
           SAME(pid) && SAME(parent_pid) && SAME(name) && SAME(command) && SAME(start_time) &&
               SAME(end_time) && SAME(ending) && SAME(ending_code) && SAME(joined_late) &&
               SAME(peak_rss))
COMPARISON(same_heap, struct profile_heap,
           same_bytes(left, right, offsetof(struct profile_heap, lacks_frees)) && SAME(lacks_frees))
COMPARISON(same_site, struct profile_site,
           SAME(heap) && SAME(node) && SAME(thread) && SAME(tag) && SAME(is_cut) && SAME(changed) &&
               SAME_BYTES(totals->allocated) && SAME_BYTES(totals->live) &&
               SAME_BYTES(totals->peak) && SAME(totals->peak_number) && SAME_BYTES(totals->sizes) &&
               SAME_BYTES(totals->lifetimes))
COMPARISON(same_note, struct profile_note, SAME(process) && SAME(text) && SAME(is_loss))
COMPARISON(same_change, struct snapshot_change,
           SAME(site) && SAME_BYTES(allocated) && SAME_BYTES(live))
COMPARISON(same_rss, struct snapshot_rss, SAME(process) && SAME(bytes))
COMPARISON(same_snapshot, struct profile_snapshot,
           SAME(time) && SAME(name) && SAME_ITEMS(changes, same_change) &&
               SAME_ITEMS(rss, same_rss))

// Destroys both.
static void assert_same(struct profile *left, struct profile *right)
{
    ck_assert_msg(left, "%s", error.text);
    ck_assert(SAME(start_time) && SAME(duration) && SAME(host) && SAME(is_launch) &&
              SAME(is_finished) && SAME(lacks));
    ck_assert(SAME_ITEMS(strings, same_string) && SAME_ITEMS(modules, same_module));
    ck_assert(SAME_ITEMS(lines, NULL) && SAME_ITEMS(locations, same_location));
    ck_assert(SAME_ITEMS(processes, same_process) && SAME_ITEMS(heaps, same_heap));
    ck_assert(SAME_ITEMS(nodes, NULL) && SAME_ITEMS(sites, same_site));
    ck_assert(SAME_ITEMS(notes, same_note) && SAME_ITEMS(snapshots, same_snapshot));
    profile_destroy(left);
    profile_destroy(right);
}

// Checks that the last note is a loss that mentions `word`, and takes it away with its text.
static void take_loss_note(struct profile *profile, const char *word)
{
    ck_assert(profile && profile->notes.count);
    const struct profile_note *note = &profile->notes.items[--profile->notes.count];
    ck_assert(note->is_loss && strstr(profile_text(profile, note->text), word));
    free(profile->strings.items[--profile->strings.count]);
}

START_TEST(every_field_survives_a_whole_write)
{
    struct profile *profile = _i ? sample_profile() : profile_create();
    profile->lacks = LACKS_VARIANCE;
    assert_same(read_file(written(profile, RECORDING_WHOLE)), profile);
}

START_TEST(every_field_survives_appending)
{
    size_t first_size;
    struct bytes file = appended_sample(&first_size);
    assert_same(read_file(file_of_bytes(file.data, file.size)), sample_profile());
}

START_TEST(a_profile_of_many_chunks_survives_with_changes_since_its_last_snapshot)
{
    struct profile *profile = sample_profile();
    sample_profile_grow(profile, 10000);
    struct profile_snapshot *snapshot = history_take(profile, 3 * SECOND, 0);
    for (uint32_t i = 0; i < 5000; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%u", i);
        *array_push(&profile->processes) =
            (struct profile_process){i, 1, profile_string(profile, name)};
        *array_push(&profile->heaps) = (struct profile_heap){i};
        *array_push(&snapshot->rss) = (struct snapshot_rss){i, i};
    }
    sample_profile_grow(profile, 5000);
    assert_same(read_file(written(profile, RECORDING_WHOLE)), profile);
}

START_TEST(the_latest_extent_has_the_totals_and_no_snapshots)
{
    struct profile *profile = sample_profile();
    struct profile *copy = read_file(written(profile, RECORDING_LATEST));
    ck_assert_uint_eq(copy->snapshots.count, 0);
    ck_assert_double_eq(copy->sites.items[0].totals->allocated.bytes, 9000.5);
    profile_destroy(profile);
    profile_destroy(copy);
}

START_TEST(the_stored_version_1_sample_still_reads)
{
    struct profile *profile = read_file(open(TEST_DATA "/version1.heaptap", O_RDONLY | O_CLOEXEC));
    ck_assert_msg(profile, "%s", error.text);

    const struct profile_site *sites = profile->sites.items;
    ck_assert_str_eq(profile_text(profile, profile->processes.items[0].command), "shop --open");
    ck_assert_double_eq(sites[0].totals->allocated.bytes, 9000.5);
    ck_assert_double_eq(profile_site_peak(profile, &sites[0])->bytes, 6000);
    ck_assert_double_eq(profile_site_peak(profile, &sites[1])->bytes, 400);
    ck_assert_double_eq(profile->snapshots.items[0].changes.items[0].live.bytes, 3000);
    assert_same(profile, sample_profile());
}

START_TEST(a_file_cut_anywhere_in_an_update_reads_as_the_moment_before)
{
    size_t first_size;
    struct bytes file = appended_sample(&first_size);

    for (size_t size = first_size; size < file.size; size++) {
        struct profile *profile = read_file(file_of_bytes(file.data, size));
        take_loss_note(profile, size == first_size ? "or the file was cut" : "cut short");
        assert_same(profile, sample_profile_begin());
    }
}

START_TEST(an_unfinished_session_is_a_loss_only_in_a_file_that_was_left_open)
{
    enum { DUMP, ENDED, LEFT_OPEN };
    int fd = file_of_bytes("", 0);
    struct recording_writer *writer = recording_writer_create(fd);
    struct profile *profile = sample_profile_begin();

    profile->is_launch = false;
    ck_assert_int_eq(
        recording_write(writer, profile, _i == DUMP ? RECORDING_WHOLE : RECORDING_OPEN), 0);
    if (_i == ENDED)
        ck_assert_int_eq(recording_end(writer, profile), 0);
    recording_writer_destroy(writer);

    struct profile *copy = read_file(fd);
    if (_i == LEFT_OPEN)
        take_loss_note(copy, "its recorder was killed");
    assert_same(copy, profile);
}

START_TEST(a_flipped_bit_in_an_update_leaves_the_moment_before)
{
    size_t first_size;
    struct bytes file = appended_sample(&first_size);

    for (size_t i = first_size; i < file.size; i++) {
        file.data[i] ^= 1 << i % 8;
        struct profile *profile = read_file(file_of_bytes(file.data, file.size));
        take_loss_note(profile, "the recording is");
        assert_same(profile, sample_profile_begin());
        file.data[i] ^= 1 << i % 8;
    }
}

START_TEST(a_whole_write_cut_anywhere_is_refused_or_says_so_and_claims_no_peak)
{
    struct profile *sample = sample_profile();
    struct bytes file = bytes_of(written(sample, RECORDING_WHOLE));
    size_t read = 0;

    for (size_t size = 0; size < file.size; size++) {
        struct profile *profile = read_file(file_of_bytes(file.data, size));
        if (!profile)
            continue;
        take_loss_note(profile, "cut short");
        ck_assert(profile->lacks & LACKS_PEAK && !profile->is_finished);
        profile_destroy(profile);
        read++;
    }
    ck_assert_uint_gt(read, 0);
    profile_destroy(sample);
}

START_TEST(a_newer_version_is_refused_by_number)
{
    ck_assert_ptr_null(read_file(file_of_bytes(RECORDING_MAGIC "\2\0\0\0", 12)));
    ck_assert_ptr_nonnull(strstr(error.text, "format version 2"));
}

// The sample with one more update, which has a good checksum.
static struct profile *read_sample_with(const void *body, size_t size, uint32_t inflated_size)
{
    size_t first_size;
    struct bytes file = appended_sample(&first_size);
    struct chunk_header header = {htole32(size), htole32(inflated_size),
                                  htole32(RECORDING_ENDS_UPDATE)};

    header.checksum = htole32(chunk_checksum(&header, body));
    memcpy(mempcpy(file.data + file.size, &header, sizeof header), body, size);
    return read_file(file_of_bytes(file.data, file.size + sizeof header + size));
}

#define BODY(text) text, sizeof(text) - 1

static const struct {
    const char *body;
    size_t size;
    const char *complaint;
} INVALID[] = {
    {BODY("\x0a\x04till"), "string is repeated"},
    {BODY("\x0a\x03x\0y"), "NUL"},
    {BODY("\x12\x02\x08\x7f"), "module refers"},
    {BODY("\x12\x00"), "module is repeated"},
    {BODY("\x1a\x04\x08\x01\x10\x09"), "location refers"},
    {BODY("\x1a\x04\x08\x01\x20\x01"), "location refers"},
    {BODY("\x1a\x07\x08\x01\x10\x01\x18\xb4\x24"), "location is repeated"},
    {BODY("\x22\x02\x08\x01"), "missing caller"},
    {BODY("\x22\x04\x08\x01\x10\x06"), "missing caller"},
    {BODY("\x22\x04\x08\x01\x10\x05"), "stack is repeated"},
    {BODY("\x22\x06\x08\xff\xff\xff\xff\x0f"), "limits"},
    {BODY("\x2a\x02\x08\x03"), "process is out"},
    {BODY("\x2a\x02\x40\x05"), "process is out"},
    {BODY("\x32\x02\x10\x02"), "heap is out"},
    {BODY("\x3a\x04\x08\x01\x18\x05"), "site refers"},
    {BODY("\x3a\x02\x08\x02"), "site is repeated"},
    {BODY("\x42\x02\x08\x03"), "note refers"},
    {BODY("\x4a\x02\x08\x04"), "missing site"},
    {BODY("\x4a\x08\x08\x01\x22\x04\x08\xff\xf0\x03"), "amount"},     // NaN
    {BODY("\x4a\x08\x08\x01\x22\x04\x08\xff\xe0\x03"), "amount"},     // infinity
    {BODY("\x4a\x07\x08\x01\x22\x03\x08\xc0\x01"), "amount"},         // -2
    {BODY("\x4a\x09\x08\x01\x3a\x05\x08\x80\x20\x10\x40"), "amount"}, // a thirteenth size bucket
    {BODY("\x52\x04\x08\x01\x10\x02"), "resident size"},
    {BODY("\x5a\x02\x10\x7f"), "snapshot refers"},
    {BODY("\x62\x02\x18\x7f"), "session refers"},
    {BODY("\x62\x05"), "malformed"},
};

START_TEST(invalid_content_is_refused_with_its_cause)
{
    ck_assert_ptr_null(read_sample_with(INVALID[_i].body, INVALID[_i].size, 0));
    ck_assert_msg(strstr(error.text, INVALID[_i].complaint), "%s", error.text);
}

START_TEST(a_chunk_that_claims_a_huge_size_is_refused)
{
    ck_assert_ptr_null(read_sample_with(BODY("x"), UINT32_MAX));
    ck_assert_ptr_nonnull(strstr(error.text, "limit"));
}

START_TEST(fields_from_a_later_release_are_skipped)
{
    assert_same(read_sample_with(BODY("\xa2\x06\x03new"), 0), sample_profile());
}

START_TEST(a_stack_may_reach_the_depth_limit_and_no_further)
{
    struct profile *profile = sample_profile();
    for (uint32_t depth = 0, node = 0; depth < (uint32_t)(INPUT_MOST_FRAMES + _i); depth++)
        node = profile_node(profile, node, 2);

    struct profile *copy = read_file(written(profile, RECORDING_WHOLE));
    ck_assert_int_eq(copy == NULL, _i);
    profile_destroy(copy);
    profile_destroy(profile);
}

START_TEST(any_changed_byte_under_a_good_checksum_gives_a_sound_profile_or_none)
{
    size_t first_size;
    const struct bytes original = appended_sample(&first_size);
    struct chunk_header header;

    for (size_t at = sizeof(struct recording_header); at < original.size;
         at += sizeof header + le32toh(header.size)) {
        memcpy(&header, original.data + at, sizeof header);
        for (size_t i = 0; i < (size_t)le32toh(header.size) * 8; i++) {
            struct bytes file = original;
            uint8_t *body = file.data + at + sizeof header;
            body[i / 8] ^= 1 << i % 8;
            header.checksum = htole32(chunk_checksum(&header, body));
            memcpy(file.data + at, &header, sizeof header);

            struct profile *profile = read_file(file_of_bytes(file.data, file.size));
            if (profile)
                assert_profile_is_sound(profile);
            profile_destroy(profile);
        }
    }
}

START_TEST(a_history_is_thinned_only_when_far_past_its_bounds)
{
    uint32_t count = _i ? 5000 : 2000;
    int fd = file_of_bytes("", 0);
    struct recording_writer *writer = recording_writer_create(fd);
    struct profile *profile = sample_profile_begin();

    ck_assert_int_eq(recording_write(writer, profile, RECORDING_WHOLE), 0);
    for (uint32_t i = 2; i <= count; i++) {
        profile_set_totals(profile, 1, &(struct site_totals){.live = {.bytes = i}});
        history_take(profile, i * SECOND, 0);
        ck_assert_int_eq(recording_append(writer, profile), 0);
        history_thin(profile);
    }

    struct profile *copy = read_file(fd);
    ck_assert(_i ? copy->snapshots.count <= 2000 : copy->snapshots.count == count);
    ck_assert_double_eq(copy->sites.items[1].totals->live.bytes, count);
    recording_writer_destroy(writer);
    profile_destroy(profile);
    profile_destroy(copy);
}

START_TEST(a_variance_rounded_below_zero_is_stored_as_zero)
{
    struct profile *profile = sample_profile();
    struct site_totals totals = *profile->sites.items[1].totals;
    totals.live.bytes_variance = -0.5;
    profile_set_totals(profile, 1, &totals);
    assert_same(read_file(written(profile, RECORDING_WHOLE)), sample_profile());
    profile_destroy(profile);
}

START_TEST(a_full_disk_is_reported)
{
    int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    struct recording_writer *writer = recording_writer_create(fd);
    struct profile *profile = sample_profile();

    ck_assert_int_eq(recording_write(writer, profile, RECORDING_WHOLE), -ENOSPC);
    recording_writer_destroy(writer);
    profile_destroy(profile);
    close(fd);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_field_survives_a_whole_write, 0, 2);
    tcase_add_test(tests, every_field_survives_appending);
    tcase_add_test(tests, a_profile_of_many_chunks_survives_with_changes_since_its_last_snapshot);
    tcase_add_test(tests, the_latest_extent_has_the_totals_and_no_snapshots);
    tcase_add_test(tests, the_stored_version_1_sample_still_reads);
    tcase_add_test(tests, a_file_cut_anywhere_in_an_update_reads_as_the_moment_before);
    tcase_add_loop_test(tests, an_unfinished_session_is_a_loss_only_in_a_file_that_was_left_open, 0,
                        3);
    tcase_add_test(tests, a_flipped_bit_in_an_update_leaves_the_moment_before);
    tcase_add_test(tests, a_whole_write_cut_anywhere_is_refused_or_says_so_and_claims_no_peak);
    tcase_add_test(tests, a_newer_version_is_refused_by_number);
    tcase_add_loop_test(tests, invalid_content_is_refused_with_its_cause, 0, COUNT_OF(INVALID));
    tcase_add_test(tests, a_chunk_that_claims_a_huge_size_is_refused);
    tcase_add_test(tests, fields_from_a_later_release_are_skipped);
    tcase_add_loop_test(tests, a_stack_may_reach_the_depth_limit_and_no_further, 0, 2);
    tcase_add_test(tests, any_changed_byte_under_a_good_checksum_gives_a_sound_profile_or_none);
    tcase_add_loop_test(tests, a_history_is_thinned_only_when_far_past_its_bounds, 0, 2);
    tcase_add_test(tests, a_variance_rounded_below_zero_is_stored_as_zero);
    tcase_add_test(tests, a_full_disk_is_reported);
}
