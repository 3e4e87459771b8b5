// A profile or a diff as one page that needs no other file. See report/formats.h.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/diff.h"

int html_write(FILE *stream, const struct selection *selection);
int html_write_diff(FILE *stream, const struct diff *diff);
