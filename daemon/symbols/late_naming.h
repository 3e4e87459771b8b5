// Improves the names in a finished profile, from the files of this machine, which need not be the
// one that made it. Only a build id can prove a file here, and no location ends up knowing less.
#pragma once

#include "daemon/symbols/symbolizer.h"

// What became of one module. The counts are of its locations.
struct module_outcome {
    uint32_t module;
    const char *source; // the path of the file that was read, or NULL
    bool needs_dwarf;   // it lacks lines, and no file with DWARF was found
    bool is_misplaced;  // its mapping in a pprof file fits no part of `source`
    int fetch_failure;  // 0, or why debuginfod failed
    size_t total, named, with_lines, improved;
};

typedef void outcome_listener(void *context, const struct module_outcome *outcome);

// Calls the listener once for each module that has locations.
void late_naming_run(struct profile *profile, const struct symbolizer_options *options,
                     outcome_listener *listener, void *context);
