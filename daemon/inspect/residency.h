// Which pages of another process count in its RSS, from /proc/PID/pagemap.
//
// /proc/PID/smaps is never read. All but recent kernels hold the process's mmap lock for the whole
// of each mapping in it, which takes tens of milliseconds for every resident gibibyte.
#pragma once

#include "daemon/inspect/page_set.h"
#include "daemon/process/maps.h"

struct residency {
    page_set resident;
    page_set shared; // those of them that are mapped more than once
    uint64_t missed; // see space_missed()
};

struct residency_source {
    pid_t pid;
    int pagemap;
    int memory; // or -1
    const mapping_list *mappings;
    bool wants_written; // as for space_open_written()
};

// The second is what the first falls back on before Linux 6.7, which brought PAGEMAP_SCAN.
void residency_read(const struct residency_source *source, struct residency *residency);
void residency_read_plainly(const struct residency_source *source, struct residency *residency);

void residency_free(struct residency *residency);
