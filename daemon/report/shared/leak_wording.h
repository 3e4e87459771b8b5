// How reports word what a search for leaks found. As in wording.h, the caller frees and escapes.
#pragma once

#include "daemon/analysis/verdicts/trends.h"

// Of a selection of what leaked or is held: "unreachable at exit", "reachable at 12.0 s".
char *wording_scan(const struct selection *selection);

// Its total: "2.86 MiB", "nothing", "none found" or "unknown".
char *wording_scan_total(const struct selection *selection);

// A group's label as a title: "Lost: nothing points to them", "Held by session_cache".
char *wording_scan_group(const char *label);

// "unreachable", "held by session_cache", "40% unreachable, 60% held by the stack of thread main",
// or nothing.
char *wording_reach(const struct profile *profile, const struct reach *reach);
