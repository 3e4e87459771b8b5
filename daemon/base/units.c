#include "daemon/base/units.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct unit {
    const char *spellings; // each has a space on both sides
    double scale;
};

static const struct unit BYTE_UNITS[] = {
    {"  b byte bytes ", 1},    {" k kb ki kib ", 0x1p10}, {" m mb mi mib ", 0x1p20},
    {" g gb gi gib ", 0x1p30}, {" t tb ti tib ", 0x1p40}, {0},
};

static const struct unit TIME_UNITS[] = {
    {" ms msec ", 1e6},
    {"  s sec secs second seconds ", 1e9},
    {" m min mins minute minutes ", 60e9},
    {" h hr hour hours ", 3600e9},
    {" d day days ", 86400e9},
    {0},
};

static bool parse(const char *text, const struct unit *units, uint64_t *result)
{
    char digits[32];
    char name[16] = "";
    char spaced[sizeof name + 2];
    char extra;
    char *end;

    int fields = sscanf(text, " %31[0-9.] %15s %c", digits, name, &extra);
    if (fields < 1 || fields > 2)
        return false;
    long double number = strtold(digits, &end);
    if (*end)
        return false;

    snprintf(spaced, sizeof spaced, " %s ", name);
    for (; units->spellings; units++) {
        long double scaled = roundl(number * units->scale);
        if (strcasestr(units->spellings, spaced) && scaled < 0x1p63) {
            *result = (uint64_t)scaled;
            return true;
        }
    }
    return false;
}

int units_parse_bytes(const char *text, uint64_t *bytes, struct error *error)
{
    if (!parse(text, BYTE_UNITS, bytes))
        return error_set(error, EINVAL, "'%s' is not a size; try 4096, 512k or 1.5G", text);
    return 0;
}

int units_parse_time(const char *text, uint64_t *nanoseconds, struct error *error)
{
    if (!parse(text, TIME_UNITS, nanoseconds))
        return error_set(error, EINVAL, "'%s' is not a time; try 250ms, 90s or 2m", text);
    return 0;
}

// The decimals that leave three significant digits.
static int decimals_for(double value)
{
    if (fabs(value) < 9.995)
        return 2;
    return fabs(value) < 99.95 ? 1 : 0;
}

struct units_text units_bytes(double bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct units_text result;
    int unit = 0;

    for (; fabs(bytes) >= 1023.5 && unit < 6; unit++)
        bytes /= 1024;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? decimals_for(bytes) : 0, bytes,
             names[unit]);
    return result;
}

struct units_text units_count(double count)
{
    struct units_text result;
    char digits[22];
    char *next = result.text;

    snprintf(digits, sizeof digits, "%.0f", fmin(fabs(count), 1e20));
    if (count <= -0.5)
        *next++ = '-';
    for (size_t left = strlen(digits), i = 0; left > 0; left--) {
        *next++ = digits[i++];
        if (left > 1 && left % 3 == 1)
            *next++ = ',';
    }
    *next = '\0';
    return result;
}

struct units_text units_time(uint64_t nanoseconds)
{
    struct units_text result;
    double exact = (double)nanoseconds / 1e9;
    unsigned long seconds = nanoseconds / SECOND;

    if (seconds == 0)
        snprintf(result.text, sizeof result.text, "%.0f ms", exact * 1e3);
    else if (seconds < 60)
        snprintf(result.text, sizeof result.text, "%.*f s", decimals_for(exact), exact);
    else if (seconds < 3600)
        snprintf(result.text, sizeof result.text, "%lum %02lus", seconds / 60, seconds % 60);
    else
        snprintf(result.text, sizeof result.text, "%luh %02lum", seconds / 3600, seconds / 60 % 60);
    return result;
}

uint64_t units_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}
