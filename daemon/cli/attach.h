// `heaptap record` on running processes.
#pragma once

#include "daemon/cli/outputs.h"
#include "daemon/cli/remote.h"

// Runs a session until its time is up, its processes end or the user interrupts it, and reports.
// Returns the exit status.
int attach_and_record(const struct command *command, const struct remote *remote,
                      struct settings *settings, struct outputs *outputs);
