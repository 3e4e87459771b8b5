// The sites of a page and their history. The page does its own sums, so it gets sites and not a
// finished tree.
//
// Where there are too many, light ones merge, and nothing goes missing. The light part of a stack
// becomes one frame, HTML_SMALL_CALLS, which is followed by the line that allocated if that line is
// heavy over all its stacks. Light threads and tags merge too; processes and heaps never do.
#pragma once

#include <stdio.h>

#include "daemon/analysis/select/selection.h"

// The members "sites", "moments" and "findings", and those of html_stacks_write().
int html_sites_write(FILE *stream, const struct selection *selection);
