// What a command gives when its session is over: the files, the summary, and what to run next.
#pragma once

#include "daemon/cli/support/outputs.h"

// The first of the outputs that a session can write as it runs, or NULL.
const char *final_report_live_output(const struct outputs *outputs);

// Writes the outputs other than `written`, which may be NULL, and then the summary, on standard
// error. Prints each failure, and returns the first.
int final_report_write(const struct outputs *outputs, const char *written,
                       const struct profile *profile);
