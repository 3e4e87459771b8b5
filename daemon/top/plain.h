// The view as plain lines, for a pipe or a log.
#pragma once

#include <stdio.h>

#include "daemon/top/view.h"

// Writes the view's notices, each heap with its top sites, and the ending if there is one.
void plain_write(FILE *stream, const struct view *view);
