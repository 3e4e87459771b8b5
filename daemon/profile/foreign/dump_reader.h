// Reads the heap dumps of jemalloc and gperftools. Both list stacks of return addresses with their
// figures, and then the process's mappings:
//
//     heap_v2/524288                        heap profile: 3: 96 [5: 160] @ heapprofile
//       t*: 3: 96 [5: 160]                       3: 96 [5: 160] @ 0x401136 0x40118a
//     @ 0x401136 0x40118a
//       t*: 3: 96 [5: 160]                  MAPPED_LIBRARIES:
//       t0: 3: 96 [5: 160]                  ...
//     MAPPED_LIBRARIES:
//
// The figures are live blocks and bytes, and in brackets those allocated.
#pragma once

#include "daemon/profile/foreign/memory_map.h"

// Whether a file's first line is that of a dump.
bool dump_recognise(const char *line);

// Reads from the current line on, into an empty profile. A failure is in `lines`. With no `namer`,
// no location has a name.
void dump_read(struct lines *lines, const struct binary_namer *namer, struct profile *profile);
