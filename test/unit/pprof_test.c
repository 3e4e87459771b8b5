#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "daemon/base/memory.h"
#include "daemon/profile/load.h"
#include "daemon/report/export/pprof.h"
#include "proto/pprof.pb-c.h"
#include "test/unit/sample_profile.h"
#include "test/unit/unit.h"

static const struct pprof_sample SAMPLES[] = {
    {0, 9000, 30, 3000, 10}, {1, 500, 5, 400, 4}, {2, 64, 2, 32, 1}};
static const struct pprof_content CONTENT = {SAMPLES, COUNT_OF(SAMPLES)};

static struct error error;
static uint8_t plain[4096];

// Destroys the profile.
static int written(struct profile *profile, const struct pprof_content *content)
{
    int fd = file_of_bytes("", 0);
    FILE *stream = fdopen(dup(fd), "w");

    ck_assert_int_eq(pprof_write(stream, profile, content), 0);
    fclose(stream);
    profile_destroy(profile);
    lseek(fd, 0, SEEK_SET);
    return fd;
}

// Closes the file. Returns NULL if it is refused.
static struct profile *loaded(int fd)
{
    struct profile *profile = NULL;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (profile_load(path, &profile, &error) == 0)
        assert_profile_is_sound(profile);
    close(fd);
    return profile;
}

static size_t gunzip_to_plain(int fd)
{
    gzFile file = gzdopen(fd, "rb");
    size_t size = gzfread(plain, 1, sizeof plain, file);

    ck_assert(!gzdirect(file) && size < sizeof plain);
    ck_assert_int_eq(gzclose(file), Z_OK);
    return size;
}

static Pprof__Profile *decoded(const struct pprof_content *content)
{
    size_t size = gunzip_to_plain(written(sample_profile(), content));
    return pprof__profile__unpack(NULL, size, plain);
}

static bool says(const Pprof__Profile *file, int64_t string, const char *text)
{
    return file->string_table[string].len == strlen(text) &&
           memcmp(file->string_table[string].data, text, strlen(text)) == 0;
}

static const char *function_at(const struct profile *profile, uint32_t node, uint32_t line)
{
    const struct profile_location *location =
        &profile->locations.items[profile->nodes.items[node].location];
    return profile_text(profile, profile->lines.items[location->first_line + line].function);
}

static bool has_note(const struct profile *profile, const char *text, bool is_loss)
{
    for (size_t i = 0; i < profile->notes.count; i++)
        if (strstr(profile_text(profile, profile->notes.items[i].text), text))
            return profile->notes.items[i].is_loss == is_loss;
    return false;
}

START_TEST(ids_count_from_one_and_the_executable_comes_first)
{
    Pprof__Profile *file = decoded(&CONTENT);

    for (size_t i = 0; i < file->n_mapping; i++)
        ck_assert_uint_eq(file->mapping[i]->id, i + 1);
    for (size_t i = 0; i < file->n_location; i++)
        ck_assert_uint_eq(file->location[i]->id, i + 1);
    for (size_t i = 0; i < file->n_function; i++)
        ck_assert_uint_eq(file->function[i]->id, i + 1);
    ck_assert(says(file, file->mapping[0]->filename, "/bin/shop"));
    ck_assert(says(file, file->mapping[0]->build_id, "c0ffee"));
    ck_assert(says(file, file->default_sample_type, "inuse_space"));
    pprof__profile__free_unpacked(file, NULL);
}

START_TEST(only_used_locations_are_written_and_at_their_run_time_addresses)
{
    Pprof__Profile *file = decoded(&(struct pprof_content){SAMPLES + 1, 1});

    ck_assert_uint_eq(file->n_location, 2);
    ck_assert_uint_eq(file->location[0]->address, 0x7f0000 + 0x1234);
    ck_assert_uint_eq(file->location[1]->address, 0x550000 + 0x1100);
    ck_assert(says(file, file->function[0]->name, "libfoo.so+0x1234"));
    pprof__profile__free_unpacked(file, NULL);
}

// Writes a site for each of these named frames, in the given order.
static int written_with_names(const unsigned order[4])
{
    static const struct {
        const char *function, *file;
        uint32_t line;
    } FRAMES[] = {{"f", "a.py", 1}, {"g", "a.py", 1}, {"f", "b.py", 1}, {"f", "a.py", 2}};
    struct profile *profile = sample_profile();
    struct pprof_sample samples[4];

    for (unsigned i = 0; i < 4; i++) {
        struct profile_line line = {profile_string(profile, FRAMES[order[i]].function)};
        line.file = profile_string(profile, FRAMES[order[i]].file);
        line.line = FRAMES[order[i]].line;
        uint32_t node = profile_node(profile, 0, profile_named_location(profile, &line, 1));
        samples[i] =
            (struct pprof_sample){profile_site(profile, &(struct profile_site){0, node}), 1};
    }
    return written(profile, &(struct pprof_content){samples, 4});
}

START_TEST(named_frames_have_addresses_of_their_own_that_are_the_same_in_every_file)
{
    size_t size = gunzip_to_plain(written_with_names((unsigned[]){0, 1, 2, 3}));
    Pprof__Profile *first = pprof__profile__unpack(NULL, size, plain);
    size = gunzip_to_plain(written_with_names((unsigned[]){3, 2, 1, 0}));
    Pprof__Profile *second = pprof__profile__unpack(NULL, size, plain);

    for (size_t i = 0; i < 4; i++)
        for (size_t j = 0; j < 4; j++)
            ck_assert_int_eq(first->location[i]->address == second->location[j]->address,
                             i + j == 3);
    pprof__profile__free_unpacked(first, NULL);
    pprof__profile__free_unpacked(second, NULL);
}

START_TEST(named_frames_read_back_with_no_address)
{
    struct profile *profile = loaded(written_with_names((unsigned[]){0, 1, 2, 3}));

    ck_assert_uint_eq(profile->locations.count, 4);
    array_for_each (location, &profile->locations)
        ck_assert(!location->address && !location->module && location->line_count == 1);
    profile_destroy(profile);
}

START_TEST(a_copy_with_another_time_holds_the_same_but_for_that)
{
    static uint8_t file[sizeof plain];
    int fd = written(sample_profile(), &CONTENT);
    ssize_t size = pread(fd, file, sizeof file, 0);
    size_t unpacked_size = gunzip_to_plain(fd);

    int copy = file_of_bytes("", 0);
    FILE *stream = fdopen(dup(copy), "w");
    ck_assert_int_eq(pprof_copy_with_time(stream, file, size, unpacked_size, 12345), 0);
    fclose(stream);

    struct profile *profile = loaded(copy);
    ck_assert_uint_eq(profile->start_time, 12345);
    ck_assert_uint_eq(profile->sites.count, COUNT_OF(SAMPLES));
    ck_assert_double_eq(profile->sites.items[0].totals->allocated.bytes, 9000);
    ck_assert_str_eq(function_at(profile, profile->sites.items[0].node, 1), "Pool::take()");
    profile_destroy(profile);
}

START_TEST(several_heaps_get_a_comment_and_one_does_not)
{
    size_t size =
        gunzip_to_plain(written(sample_profile(), &(struct pprof_content){SAMPLES, 2 + _i}));
    ck_assert_int_eq(memmem(plain, size, "several heaps", 13) != NULL, _i);
}

START_TEST(our_file_reads_back_with_its_labels_frames_and_losses)
{
    struct profile *profile = loaded(written(sample_profile(), &CONTENT));
    const struct profile_site *sites = profile->sites.items;

    ck_assert_uint_eq(profile->lacks, LACKS_PEAK | LACKS_VARIANCE | LACKS_HISTOGRAMS);
    ck_assert_double_eq(sites[0].totals->allocated.bytes, 9000);
    ck_assert_double_eq(sites[0].totals->live.blocks, 10);
    ck_assert_str_eq(function_at(profile, sites[0].node, 0), "grow");
    ck_assert_str_eq(function_at(profile, sites[0].node, 1), "Pool::take()");
    ck_assert_str_eq(function_at(profile, profile->nodes.items[sites[0].node].parent, 0), "main");
    ck_assert_str_eq(function_at(profile, sites[2].node, 0), "caf\\xe9");
    ck_assert_str_eq(profile_text(profile, sites[0].thread), "shop");
    ck_assert_str_eq(profile_text(profile, sites[2].tag), "request");

    const struct profile_heap *arena = &profile->heaps.items[sites[2].heap];
    ck_assert_str_eq(profile_text(profile, arena->name), "arena");
    ck_assert_uint_eq(profile->processes.items[arena->process].pid, 4212);
    ck_assert(has_note(profile, "process 4212: 2 samples were dropped", true));
    ck_assert(has_note(profile, "unrecorded frees: 7", true));
    ck_assert(has_note(profile, "libfoo.so has no symbols", false));
    profile_destroy(profile);
}

START_TEST(a_peak_reads_back_as_a_peak)
{
    struct profile *profile = loaded(
        written(sample_profile(), &(struct pprof_content){SAMPLES, 1, .inuse_is_peak = true}));

    ck_assert_uint_eq(profile->lacks & (LACKS_PEAK | LACKS_LIVE), LACKS_LIVE);
    ck_assert_double_eq(profile_site_peak(profile, profile->sites.items)->bytes, 3000);
    profile_destroy(profile);
}

START_TEST(a_figure_that_the_profile_lacks_is_not_written_as_zero)
{
    struct profile *source = sample_profile();
    unsigned lack = source->lacks = _i ? LACKS_LIVE : LACKS_ALLOCATED;
    struct profile *profile = loaded(written(source, &CONTENT));
    const struct site_totals *totals = profile->sites.items[0].totals;

    ck_assert_uint_eq(profile->lacks & (LACKS_LIVE | LACKS_ALLOCATED), lack);
    ck_assert_double_eq(totals->allocated.bytes + totals->live.bytes, _i ? 9000 : 3000);
    profile_destroy(profile);
}

START_TEST(rounding_keeps_totals_and_leaves_whole_values_alone)
{
    enum { COUNT = 10000 };
    static struct pprof_sample samples[COUNT];
    struct profile *source = sample_profile();

    sample_profile_grow(source, COUNT);
    for (uint32_t i = 0; i < COUNT; i++)
        samples[i] = (struct pprof_sample){3 + i, i % 2 ? 7 : 10.5, 1.25};

    struct profile *profile = loaded(written(source, &(struct pprof_content){samples, COUNT}));
    struct tally sum = {0};
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct tally *allocated = &profile->sites.items[i].totals->allocated;
        ck_assert(fabs(allocated->bytes - samples[i].allocated_bytes) <= (i % 2 ? 0 : 0.5));
        tally_add(&sum, allocated);
    }
    ck_assert_double_eq(sum.bytes, COUNT * (7 + 10.5) / 2);
    ck_assert_double_eq(sum.blocks, COUNT * 1.25);
    profile_destroy(profile);
}

START_TEST(negative_values_are_left_out_with_a_note)
{
    struct pprof_sample fall = {0, 10, 1, -500, -5};
    struct profile *profile = loaded(written(sample_profile(), &(struct pprof_content){&fall, 1}));

    ck_assert_double_eq(profile->sites.items[0].totals->live.bytes, 0);
    ck_assert(has_note(profile, "negative values", true));
    profile_destroy(profile);
}

START_TEST(a_full_disk_is_reported)
{
    FILE *stream = fopen("/dev/full", "we");
    struct profile *profile = sample_profile();

    ck_assert_int_eq(pprof_write(stream, profile, &CONTENT), -ENOSPC);
    fclose(stream);
    profile_destroy(profile);
}

START_TEST(a_heap_profile_from_go_gives_what_its_program_allocated)
{
    struct profile *profile = loaded(open(TEST_DATA "/go_heap.pb.gz", O_RDONLY | O_CLOEXEC));
    struct site_totals sum = {0};

    array_for_each (site, &profile->sites) {
        if (strcmp(function_at(profile, site->node, 0), "main.fill") == 0) {
            tally_add(&sum.allocated, &site->totals->allocated);
            tally_add(&sum.live, &site->totals->live);
        }
    }
    ck_assert_double_eq(sum.allocated.blocks, 300);
    ck_assert_double_eq(sum.live.bytes, 100 * 4096);
    ck_assert_uint_eq(profile->heaps.count, 1);
    ck_assert_str_eq(profile_text(profile, profile->processes.items[0].name), "go_heap");
    profile_destroy(profile);
}

#define BYTES(text) text, sizeof(text) - 1

// One sample type, of strings 1 and 2, and the empty string.
#define OPENING "\x0a\x04\x08\x01\x10\x02\x32\x00"
#define SPACE OPENING "\x32\x05space\x32\x05\x62ytes"

START_TEST(a_plain_file_with_only_space_and_sparse_ids_is_read_as_live_bytes)
{
    struct profile *profile =
        loaded(file_of_bytes(BYTES(SPACE "\x22\x04\x08\x63\x18\x10\x12\x04\x08\x63\x10\x2a")));

    ck_assert_double_eq(profile->sites.items[0].totals->live.bytes, 42);
    ck_assert_uint_eq(profile->locations.items[0].address, 0x10);
    ck_assert(profile->lacks & LACKS_ALLOCATED && profile->lacks & LACKS_BLOCKS);
    profile_destroy(profile);
}

static const struct {
    const char *bytes;
    size_t size;
    const char *complaint;
} REFUSED[] = {
    {BYTES(""), "is empty"},
    {BYTES("hello, world\n"), "is not a profile"},
    {BYTES("\x7f\x45LF\2\1\1\0\0\0"), "is not a profile"},
    {BYTES(OPENING "\x32\x03\x63pu\x32\x0bnanoseconds"), "it measures cpu in nanoseconds"},
    {BYTES(OPENING), "missing string"},
    {BYTES(SPACE "\x12\x09"), "cut short"},
    {BYTES(SPACE "\x12\x00"), "wrong number of values"},
    {BYTES(SPACE "\x12\x04\x08\x01\x10\x01"), "missing location"},
    {BYTES(SPACE "\x22\x04\x08\x01\x10\x01"), "missing mapping"},
    {BYTES(SPACE "\x22\x06\x08\x01\x22\x02\x08\x01"), "missing function"},
    {BYTES(SPACE "\x22\x02\x08\x01\x22\x02\x08\x01"), "repeated"},
};

START_TEST(what_is_no_heap_profile_is_refused_with_its_cause)
{
    ck_assert_ptr_null(loaded(file_of_bytes(REFUSED[_i].bytes, REFUSED[_i].size)));
    ck_assert_msg(strstr(error.text, REFUSED[_i].complaint), "%s", error.text);
}

START_TEST(a_path_that_holds_no_profile_is_named_with_the_cause)
{
    static const char *const CASES[][2] = {{TEST_DATA, "is a folder"},
                                           {TEST_DATA "/absent", "No such file"},
                                           {"/dev/zero", "is not a profile"}};
    struct profile *profile;

    ck_assert_int_lt(profile_load(CASES[_i][0], &profile, &error), 0);
    ck_assert_msg(strstr(error.text, CASES[_i][0]) && strstr(error.text, CASES[_i][1]), "%s",
                  error.text);
}

START_TEST(a_gzipped_file_cut_anywhere_is_refused)
{
    int fd = written(sample_profile(), &CONTENT);
    ssize_t size = read(fd, plain, sizeof plain);

    close(fd);
    ck_assert_int_gt(size, 0);
    while (size-- > 0)
        ck_assert_ptr_null(loaded(file_of_bytes(plain, size)));
}

START_TEST(any_flipped_bit_gives_a_sound_profile_or_none)
{
    size_t size = gunzip_to_plain(written(sample_profile(), &CONTENT));

    for (size_t i = 0; i < size * 8; i++) {
        plain[i / 8] ^= 1 << i % 8;
        profile_destroy(loaded(file_of_bytes(plain, size)));
        plain[i / 8] ^= 1 << i % 8;
    }
}

START_TEST(a_recording_is_recognised_on_a_pipe_gzipped_or_not)
{
    int fd = open(TEST_DATA "/version1.heaptap", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, plain, sizeof plain);
    int ends[2];

    close(fd);
    ck_assert_int_eq(pipe(ends), 0);
    gzFile file = gzdopen(ends[1], _i ? "wb" : "wbT");
    ck_assert_int_eq(gzwrite(file, plain, size), size);
    gzclose(file);
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);

    struct profile *profile;
    ck_assert_int_eq(profile_load("-", &profile, &error), 0);
    ck_assert(profile->is_finished && profile->snapshots.count == 2 && profile->notes.count == 2);
    profile_destroy(profile);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, ids_count_from_one_and_the_executable_comes_first);
    tcase_add_test(tests, only_used_locations_are_written_and_at_their_run_time_addresses);
    tcase_add_test(tests, named_frames_have_addresses_of_their_own_that_are_the_same_in_every_file);
    tcase_add_test(tests, named_frames_read_back_with_no_address);
    tcase_add_test(tests, a_copy_with_another_time_holds_the_same_but_for_that);
    tcase_add_loop_test(tests, several_heaps_get_a_comment_and_one_does_not, 0, 2);
    tcase_add_test(tests, our_file_reads_back_with_its_labels_frames_and_losses);
    tcase_add_test(tests, a_peak_reads_back_as_a_peak);
    tcase_add_loop_test(tests, a_figure_that_the_profile_lacks_is_not_written_as_zero, 0, 2);
    tcase_add_test(tests, rounding_keeps_totals_and_leaves_whole_values_alone);
    tcase_add_test(tests, negative_values_are_left_out_with_a_note);
    tcase_add_test(tests, a_full_disk_is_reported);
    tcase_add_test(tests, a_heap_profile_from_go_gives_what_its_program_allocated);
    tcase_add_test(tests, a_plain_file_with_only_space_and_sparse_ids_is_read_as_live_bytes);
    tcase_add_loop_test(tests, what_is_no_heap_profile_is_refused_with_its_cause, 0,
                        COUNT_OF(REFUSED));
    tcase_add_loop_test(tests, a_path_that_holds_no_profile_is_named_with_the_cause, 0, 3);
    tcase_add_test(tests, a_gzipped_file_cut_anywhere_is_refused);
    tcase_add_test(tests, any_flipped_bit_gives_a_sound_profile_or_none);
    tcase_add_loop_test(tests, a_recording_is_recognised_on_a_pipe_gzipped_or_not, 0, 2);
}
