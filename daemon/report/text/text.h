// A profile or a diff as text, coloured if the stream is a terminal. See report/formats.h.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/diff.h"

int text_write(FILE *stream, const struct selection *selection);
int text_write_diff(FILE *stream, const struct diff *diff);

// A selection of resident memory in a dozen lines, with no heading.
void text_write_account_briefly(FILE *stream, const struct selection *selection);

// The closing summary of a session: each heap's figures and top sites, and whatever its reader
// must know before trusting them. Returns a bit for each derivation that it opened with, and that
// is worth a closer look.
unsigned summary_write(FILE *stream, const struct profile *profile, bool wants_resident);
