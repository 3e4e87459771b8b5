// Residency and reading, against what the kernel says of real children.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/inspect/residency.h"
#include "daemon/inspect/space.h"
#include "daemon/process/process.h"
#include "daemon/process/status.h"
#include "daemon/process/thread_stop.h"
#include "test/unit/unit.h"

#define MIB (UINT64_C(1) << 20)
#define TIB (UINT64_C(1) << 40)
#define PAGE ((uint64_t)getpagesize())

static char *region;

static uint64_t at(uint64_t offset)
{
    return (uintptr_t)region + offset;
}

static void map_region(uint64_t size, int flags)
{
    region = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(region, MAP_FAILED);
    madvise(region, size, MADV_NOHUGEPAGE);
}

// The child does its work and stops.
static pid_t start_child(void (*work)(void))
{
    pid_t child = fork();

    if (child == 0) {
        if (work)
            work();
        raise(SIGSTOP);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
    return child;
}

static void end_child(pid_t child)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static struct space *open_space(pid_t pid)
{
    struct space *space;
    struct error error;

    ck_assert_msg(space_open(&space, pid, &error) == 0, "%s", error.text);
    return space;
}

// The kernel counts these page by page, unlike the figures in `status`.
static uint64_t rollup(pid_t pid, const char *key)
{
    char *text = status_read(AT_FDCWD, "/proc/%d/smaps_rollup", pid);
    const char *line = strstr(text, key);

    ck_assert_ptr_nonnull(line);
    uint64_t bytes = strtoull(line + strlen(key), NULL, 10) * 1024;
    free(text);
    return bytes;
}

static struct residency read_plainly(pid_t pid)
{
    mapping_list mappings = {0};
    struct residency residency = {0};
    struct residency_source source = {pid, process_open(pid, "pagemap", O_RDONLY),
                                      process_open(pid, "mem", O_RDONLY), &mappings};

    ck_assert_int_eq(maps_read(pid, &mappings), 0);
    residency_read_plainly(&source, &residency);
    close(source.pagemap);
    close(source.memory);
    maps_free(&mappings);
    return residency;
}

static uint64_t bytes_of(const page_set *set, uint64_t start, uint64_t end)
{
    bool ignored;

    return (page_set_rank(set, end / PAGE, &ignored) - page_set_rank(set, start / PAGE, &ignored)) *
           PAGE;
}

// Writes every third page of 24 MiB and only reads the others, then bars the first half.
static void write_some_and_read_the_rest(void)
{
    for (uint64_t page = 0; page < 24 * MIB / PAGE; page++) {
        if (page % 3 == 0)
            region[page * PAGE] = 1;
        else
            (void)*(volatile char *)&region[page * PAGE];
    }
    mprotect(region, 12 * MIB, PROT_NONE);
}

START_TEST(the_mappings_add_up_to_the_rss_without_the_zero_page)
{
    map_region(24 * MIB, MAP_PRIVATE);
    pid_t child = start_child(write_some_and_read_the_rest);
    struct space *space = open_space(child);
    struct residency plain = read_plainly(child);
    uint64_t sum = 0, rss = rollup(child, "\nRss:");

    array_for_each (mapping, space_mappings(space))
        sum += space_resident(space, mapping->start, mapping->end);
    ck_assert_double_eq_tol((double)sum, (double)rss, (double)rss / 20);
    ck_assert_double_eq_tol((double)space_resident(space, at(0), at(24 * MIB)), 8 * MIB, MIB);
    ck_assert_double_eq_tol((double)bytes_of(&plain.resident, at(0), at(24 * MIB)), 8 * MIB, MIB);

    // A kernel that can scan leaves no doubt.
    char *release = status_read(AT_FDCWD, "/proc/sys/kernel/osrelease");
    if (strverscmp(release, "6.7") >= 0) {
        ck_assert_uint_eq(sum, rss);
        ck_assert_uint_eq(space_resident(space, at(0), at(24 * MIB)), 8 * MIB);
    }
    free(release);
    residency_free(&plain);
    space_close(space);
    end_child(child);
}

static void write_the_far_end(void)
{
    memset(region + TIB / 4 - 16 * MIB, 1, 16 * MIB);
}

START_TEST(what_lies_deep_in_a_reservation_is_found_or_said_to_be_missed)
{
    map_region(TIB / 4, MAP_PRIVATE);
    pid_t child = start_child(write_the_far_end);
    struct space *space = open_space(child);
    struct residency plain = read_plainly(child);

    ck_assert_uint_ge(space_resident(space, at(0), at(TIB / 4)) + space_missed(space), 15 * MIB);
    ck_assert_uint_eq(bytes_of(&plain.resident, at(0), at(TIB / 4)), 0);
    ck_assert_uint_ge(plain.missed, 15 * MIB);
    residency_free(&plain);
    space_close(space);
    end_child(child);
}

static void write_the_first_mebibyte(void)
{
    memset(region, 2, MIB);
}

START_TEST(reading_unshares_nothing_that_a_fork_left_shared)
{
    map_region(8 * MIB, MAP_PRIVATE);
    memset(region, 1, 8 * MIB);
    pid_t child = start_child(write_the_first_mebibyte);
    struct space *space = open_space(child);
    char *copy = memory_zeroed(8, MIB);
    uint64_t rss = rollup(child, "\nRss:");

    ck_assert_uint_eq(space_shared(space, at(0), at(8 * MIB)), 7 * MIB);
    ck_assert(space_read(space, at(0), copy, 8 * MIB));
    ck_assert(copy[MIB - 1] == 2 && copy[MIB] == 1 && copy[8 * MIB - 1] == 1);
    space_close(space);

    space = open_space(child);
    ck_assert_uint_eq(space_shared(space, at(0), at(8 * MIB)), 7 * MIB);
    ck_assert_uint_eq(rollup(child, "\nRss:"), rss);
    free(copy);
    space_close(space);
    end_child(child);
}

START_TEST(reading_faults_nothing_in)
{
    map_region(8 * MIB, _i ? MAP_SHARED : MAP_PRIVATE);
    pid_t child = start_child(write_the_first_mebibyte);
    struct space *space = open_space(child);
    char *copy = memset(memory_zeroed(8, MIB), 9, 8 * MIB);
    uint64_t rss = rollup(child, "\nRss:");

    ck_assert(!space_read(space, at(0), copy, 8 * MIB));
    ck_assert(copy[MIB - 1] == 2 && copy[MIB] == 0 && copy[8 * MIB - 1] == 0);
    ck_assert_uint_eq(rollup(child, "\nRss:"), rss);
    free(copy);
    space_close(space);
    end_child(child);
}

START_TEST(a_process_that_has_ended_is_not_current_and_does_not_open)
{
    pid_t child = start_child(NULL);
    struct space *space = open_space(child);
    struct error error;
    siginfo_t ended;

    ck_assert(space_is_current(space) && space_is_readable(space));
    kill(child, SIGKILL);
    waitid(P_PID, (id_t)child, &ended, WEXITED | WNOWAIT);
    ck_assert(!space_is_current(space));
    space_close(space);

    ck_assert_int_lt(space_open(&space, child, &error), 0);
    end_child(child);
    ck_assert_int_eq(space_open(&space, child, &error), -ESRCH);
}

static void *stop_once_alone(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    while (!thread_has_exited(getpid()))
        usleep(1000);
    write_the_first_mebibyte();
    raise(SIGSTOP);
    _exit(0);
}

static void leave_a_thread_behind(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, stop_once_alone, (void *)pthread_self());
    syscall(SYS_exit, 0);
}

START_TEST(a_process_whose_main_thread_has_exited_opens)
{
    map_region(8 * MIB, MAP_PRIVATE);
    pid_t child = start_child(leave_a_thread_behind);
    struct space *space = open_space(child);

    ck_assert_uint_eq(space_resident(space, at(0), at(8 * MIB)), MIB);
    space_close(space);
    end_child(child);
}

START_TEST(ranges_need_not_be_aligned_or_sane)
{
    const uint64_t base = 100 * TIB;
    int file = memfd_create("image", 0);
    mapping_list mappings = {0};
    char *bytes = memset(memory_zeroed(70, PAGE), 7, 70 * PAGE);

    // Pages 60 to 129 and 1000 are resident.
    *array_push(&mappings) = (struct mapping){base, base + TIB, .name = memory_copy_text("")};
    ck_assert_int_gt(pwrite(file, bytes, 70 * PAGE, (off_t)(base + 60 * PAGE)), 0);
    ck_assert_int_gt(pwrite(file, bytes, PAGE, (off_t)(base + 1000 * PAGE)), 0);
    struct space *space = space_open_image(file, mappings);

    ck_assert_uint_eq(space_resident(space, 0, UINT64_MAX), 71 * PAGE);
    ck_assert_uint_eq(space_resident(space, base + 60 * PAGE + 5, base + 1000 * PAGE + 8),
                      70 * PAGE + 3);
    ck_assert_uint_eq(space_resident(space, UINT64_MAX, 0), 0);
    ck_assert_uint_eq(space_next_resident(space, 0, UINT64_MAX), base + 60 * PAGE);
    ck_assert_uint_eq(space_next_resident(space, base + 61 * PAGE + 1, UINT64_MAX),
                      base + 61 * PAGE + 1);
    ck_assert_uint_eq(space_next_resident(space, base + 1001 * PAGE, UINT64_MAX), UINT64_MAX);
    ck_assert_uint_eq(space_next_absent(space, base + 60 * PAGE, UINT64_MAX), base + 130 * PAGE);

    ck_assert(!space_read(space, base + 130 * PAGE - 2, bytes, 4));
    ck_assert_mem_eq(bytes, "\7\7\0\0", 4);
    ck_assert(!space_read(space, UINT64_MAX - 1, bytes, 4));
    ck_assert(!space_read(space, UINT64_MAX - 4, bytes, 4));
    ck_assert_mem_eq(bytes, "\0\0\0\0", 4);
    free(bytes);
    space_close(space);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_mappings_add_up_to_the_rss_without_the_zero_page);
    tcase_add_test(tests, what_lies_deep_in_a_reservation_is_found_or_said_to_be_missed);
    tcase_add_test(tests, reading_unshares_nothing_that_a_fork_left_shared);
    tcase_add_loop_test(tests, reading_faults_nothing_in, 0, 2);
    tcase_add_test(tests, a_process_that_has_ended_is_not_current_and_does_not_open);
    tcase_add_test(tests, a_process_whose_main_thread_has_exited_opens);
    tcase_add_test(tests, ranges_need_not_be_aligned_or_sane);
}
