// Reads the file in which a runtime names the code that it generates, as it does for perf. Each
// line is "START SIZE NAME", with the numbers in hex. The profiled program writes it, perhaps at
// this very moment, so nothing in it is trusted and none of it is kept in memory.
#pragma once

#include "daemon/profile/profile.h"

struct perf_map_query {
    uint64_t address;
    uint32_t location;
};

// Names each query's location after the last line that holds its address, if there is one. The
// queries are in order of address. Returns the number of bytes that it read.
uint64_t perf_map_name(int fd, uint64_t file_size, const struct perf_map_query *queries,
                       size_t count, struct profile *profile);
