// The figures of an earlier run, that a rise is measured from. Pids change from run to run, so
// there is one entry for each heap and name of a process, with the highest of those processes.
#pragma once

#include "daemon/check/measure.h"

// A process's resident memory is the peak of the heap with this name.
#define BASELINE_WHOLE_PROCESS ""

struct baseline_entry {
    char *heap, *process; // as a terminal shows them, which JSON can hold whatever their bytes
    bool has[FIGURE_COUNT];
    struct estimate of[FIGURE_COUNT];
    bool is_searched; // what leaked is what was unreachable, and not what was never freed
};

// A zeroed one is empty.
struct baseline {
    ARRAY(struct baseline_entry) entries;
};

// Takes the figures that have no problem.
void baseline_from(struct baseline *baseline, const struct measurements *measurements);

// Reads a JSON file, or else measures a profile under the same filters and rules, but for pids.
int baseline_load(struct baseline *baseline, const char *path, const struct query *query,
                  const struct leak_rules *rules, enum resident_interest interest,
                  struct error *error);

int baseline_save(const struct measurements *measurements, const char *path, struct error *error);
void baseline_free(struct baseline *baseline);

// The entry for a process of the `current` run, or NULL. Where each run has only one name of a
// process for the heap, the names may differ.
const struct baseline_entry *baseline_find(const struct baseline *baseline,
                                           const struct baseline *current, const char *heap,
                                           const char *process);
