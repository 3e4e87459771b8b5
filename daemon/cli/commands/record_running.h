// `heaptap record` on running processes.
#pragma once

#include "daemon/cli/support/attaching.h"
#include "daemon/cli/support/outputs.h"

// Runs a session until its time is up, its processes end or the user interrupts it, and reports.
// Returns the exit status.
int record_running(const struct command *command, const struct remote *remote,
                   struct settings *settings, const struct preloads *preloads,
                   struct outputs *outputs, bool finds_leaks);
