// A search for leaks, as one client's intake sees it.
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/leaks/scan.h"

// Adds malloc's live samples and the mappings. It sets `newest_birth`, and `is_complete` as far as
// the heaps' figures can tell.
void intake_list_blocks(const struct intake *intake, struct scan *scan);

// Sums the verdicts on those that are still live into the next update. None of the scan is trusted.
void intake_take_scan(struct intake *intake, const struct scan *scan);

// Whether a scan could have so many.
size_t intake_most_blocks(const struct intake *intake);
