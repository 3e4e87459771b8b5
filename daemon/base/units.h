// Sizes, counts and times, read as people type them and written as people read them.
#pragma once

#include <stdint.h>

#include "daemon/base/error.h"

#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

// Returned by value, so that a call can stand among printf's arguments: units_bytes(n).text.
struct units_text {
    char text[32];
};

// "4096", "512k", "512 KiB", "1.5G", "2MB": always powers of 1024.
int units_parse_bytes(const char *text, uint64_t *bytes, struct error *error);

// "250ms", "90s", "2m", "1.5h", "3d"; a bare number is seconds.
int units_parse_time(const char *text, uint64_t *nanoseconds, struct error *error);

struct units_text units_bytes(double bytes);        // "912 B", "1.50 MiB"
struct units_text units_count(double count);        // "1,234,567"
struct units_text units_time(uint64_t nanoseconds); // "35 ms", "4.20 s", "3m 05s"

// Nanoseconds on the monotonic clock.
uint64_t units_now(void);
