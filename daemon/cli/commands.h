// The commands of `heaptap`. Each is defined in the file of its name.
#pragma once

#include "daemon/cli/options.h"

extern const struct command RECORD_COMMAND, REPORT_COMMAND, FLAMEGRAPH_COMMAND;
