// A profile or a diff as text, coloured if the stream is a terminal. See report/formats.h.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/diff.h"

int text_write(FILE *stream, const struct selection *selection);
int text_write_diff(FILE *stream, const struct diff *diff);

// A selection of resident memory in a dozen lines, with no heading.
void text_write_account_briefly(FILE *stream, const struct selection *selection);

// The closing summary of a session: its answers, each heap's figures, and whatever its reader must
// know before trusting them. The query must have no filter, metric or moment.
void summary_write(FILE *stream, const struct profile *profile, const struct query *query,
                   bool wants_resident);
