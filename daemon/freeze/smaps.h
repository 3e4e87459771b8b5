// What only /proc/PID/smaps says of how a fork treats a process's mappings. Reading it takes
// milliseconds for every resident gibibyte, so it is never done during a stop.
#pragma once

#include <stdio.h>

#include "daemon/inspect/space.h"

struct fork_facts {
    range_list unreliable; // a copy has them, but wiped, or in huge pages that it may be robbed of
    range_list devices;
    range_list populated; // of the mappings that a copy lacks, those that hold any page
    uint64_t bytes_to_save, private_bytes_to_save; // the first is with shared mappings, at most
};

// They fail if a fork would harm the process, or hide pointers. The error is a clause, as in
// freeze.h. Free the facts either way.
int smaps_read(pid_t thread, struct fork_facts *facts, struct error *error);
int smaps_parse(FILE *file, struct fork_facts *facts, struct error *error);
void smaps_free(struct fork_facts *facts);

// The first of some ranges, which are in order, that overlaps another; or NULL.
const struct range *ranges_find_overlap(const range_list *ranges, uint64_t start, uint64_t end);
