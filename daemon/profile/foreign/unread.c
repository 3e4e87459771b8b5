#include "daemon/profile/foreign/unread.h"

#include <string.h>

#include "common/text.h"
#include "daemon/base/memory.h"

#define HEAPTRACK_ADVICE                                                                           \
    "convert it with 'heaptrack_print FILE --flamegraph-cost-type peak -F peak.folded', and read " \
    "that with --metric peak"
#define ZSTD_START "\x28\xb5\x2f\xfd"

static const struct {
    const char *start, *advice;
} STARTS[] = {
    {ZSTD_START,
     "is compressed with zstd, as heaptrack's files are; if it is one, " HEAPTRACK_ADVICE
     "; otherwise unpack it with 'zstd -d'"},
    {"JAVA PROFILE", "is a Java heap dump, which has no stacks of allocations; record those with "
                     "async-profiler, as pprof or folded stacks"},
};

static const struct {
    const char *glob, *advice;
} FIRST_LINES[] = {
    {"v [0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f] [0-9]", "is a heaptrack file; " HEAPTRACK_ADVICE},
    {"desc: *", "is a massif file, which heaptap does not read; view it with 'ms_print', or run "
                "the program under 'heaptap record -i 1'"},
    {"--- symbol", "is a dump that jeprof or pprof has given names; give the dump that it was made "
                   "from, or run 'jeprof --collapsed' on that"},
    {"%warn", "has no samples, since tcmalloc took none; run the program with "
              "TCMALLOC_SAMPLE_PARAMETER=524288"},
};

const char *unread_by_start(const struct input *input)
{
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (input->start_size >= strlen(STARTS[i].start) &&
            memcmp(input->start, STARTS[i].start, strlen(STARTS[i].start)) == 0)
            return STARTS[i].advice;
    return NULL;
}

const char *unread_by_first_line(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(FIRST_LINES); i++)
        if (text_matches(FIRST_LINES[i].glob, line))
            return FIRST_LINES[i].advice;
    return NULL;
}
