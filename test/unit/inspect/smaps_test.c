#include "daemon/freeze/smaps.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "test/unit/unit.h"

static const struct {
    const char *flags;
    int swapped, result;
} MAPPINGS[] = {
    {"rd wr sh mr mw me ms sd ", 8, -ENOTSUP},
    {"rd wr sh mr mw me ms sd ", 0, 0},
    {"rd sh mr mw me ms sd ", 8, 0},
    {"rd wr mr mw me ac sd ", 8, 0},
};

START_TEST(only_writable_shared_memory_hides_pointers_in_swap)
{
    char *text = memory_format("1000-9000 rw-p 00000000 00:00 0\n"
                               "Rss: 4 kB\nSwap: 4 kB\nVmFlags: rd wr mr mw me ac sd \n"
                               "a000-f000 rw-s 00000000 00:01 7 /dev/zero (deleted)\n"
                               "Rss: 4 kB\nSwap: %d kB\nSwapPss: 0 kB\nVmFlags: %s\n",
                               MAPPINGS[_i].swapped, MAPPINGS[_i].flags);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct fork_facts facts;
    struct error error;

    ck_assert_int_eq(smaps_parse(file, &facts, &error), MAPPINGS[_i].result);
    smaps_free(&facts);
    fclose(file);
    free(text);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_writable_shared_memory_hides_pointers_in_swap, 0,
                        COUNT_OF(MAPPINGS));
}
