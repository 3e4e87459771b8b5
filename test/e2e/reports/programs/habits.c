// For three seconds: a leak of 256 KiB a second, a cache that is full after one, a table built at
// start-up, and churn. The work follows the clock, so a busy machine changes none of the rates.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "site.h"

enum { TICKS = 3000, CACHE_SLOTS = 1000, TABLE_ROWS = 2000, SCRATCH_PER_TICK = 20 };

static void *cache[CACHE_SLOTS];

static SITE void *make_buffer(size_t size)
{
    return keep(malloc(size));
}

static SITE void load_table(void)
{
    for (int i = 0; i < TABLE_ROWS; i++)
        keep(make_buffer(1024));
}

static SITE void forget_session(void)
{
    keep(make_buffer(262));
}

static SITE void fill_cache(long tick)
{
    free(cache[tick % CACHE_SLOTS]);
    cache[tick % CACHE_SLOTS] = make_buffer(2048);
}

static SITE void format_reply(void)
{
    for (int i = 0; i < SCRATCH_PER_TICK; i++)
        free(keep(malloc(96)));
}

static long milliseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(void)
{
    long start = milliseconds();

    load_table();
    for (long tick = 0; tick < TICKS; tick++) {
        if (milliseconds() - start < tick)
            usleep(2000);
        forget_session();
        fill_cache(tick);
        format_reply();
    }
    return 0;
}
