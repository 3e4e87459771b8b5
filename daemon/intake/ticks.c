#include "daemon/intake/ticks.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "daemon/base/units.h"

#ifdef __x86_64__

// The kernel takes a counter that it does not trust off this list.
#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/available_clocksource"

enum { MOST_TRIES = 8, LONGEST_READING = 2000 /* ticks */ };

// After this the rate is left as it is, or a machine that was suspended would spoil it.
static const uint64_t LONG_ENOUGH = SECOND;

static struct tick_scale first, measured;

static struct tick_scale read_both(void)
{
    struct tick_scale now;
    uint64_t taken = UINT64_MAX;

    for (int tries = 0; tries < MOST_TRIES && taken > LONGEST_READING; tries++) {
        uint64_t before = __builtin_ia32_rdtsc();
        now.time = units_now();
        taken = __builtin_ia32_rdtsc() - before;
        now.ticks = before + taken / 2;
    }
    return now;
}

bool ticks_are_steady(void)
{
    static bool is_known;
    char word[32];
    int mode = 0;

    if (is_known)
        return first.ticks;
    is_known = true;

    FILE *sources =
        prctl(PR_GET_TSC, &mode) == 0 && mode == PR_TSC_ENABLE ? fopen(CLOCK_SOURCES, "re") : NULL;
    while (sources && fscanf(sources, "%31s", word) == 1)
        if (strcmp(word, "tsc") == 0)
            first = measured = read_both();
    if (sources)
        fclose(sources);
    return first.ticks;
}

struct tick_scale ticks_read(void)
{
    struct tick_scale now = read_both();

    if (measured.time - first.time < LONG_ENOUGH && now.ticks > first.ticks)
        measured = now;
    now.per_tick =
        (double)(measured.time - first.time + 1) / (double)(measured.ticks - first.ticks + 1);
    return now;
}

#else

bool ticks_are_steady(void)
{
    return false;
}

struct tick_scale ticks_read(void)
{
    return (struct tick_scale){0};
}

#endif
