// Escaped text in memory, for the formats that a library encodes.
#pragma once

#include "daemon/report/escape.h"

// What escape_write() would write. The caller frees it.
char *escape_copy(enum escape language, const char *text);
