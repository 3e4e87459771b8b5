// The commands of `heaptap`. Each is defined in the file of its name; `dump` and `stop` share
// collect.c.
#pragma once

#include "daemon/base/options.h"

extern const struct command RECORD_COMMAND, EXEC_COMMAND, PS_COMMAND, START_COMMAND,
    SESSIONS_COMMAND, DUMP_COMMAND, STOP_COMMAND, TOP_COMMAND, REPORT_COMMAND, FLAMEGRAPH_COMMAND,
    DIFF_COMMAND, MERGE_COMMAND, CHECK_COMMAND, INSPECT_COMMAND, SYMBOLIZE_COMMAND;
