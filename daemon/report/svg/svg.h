// A profile or a diff as a flamegraph in a picture. See report/formats.h.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/diff.h"

int svg_write(FILE *stream, const struct selection *selection);
int svg_write_diff(FILE *stream, const struct diff *diff);
