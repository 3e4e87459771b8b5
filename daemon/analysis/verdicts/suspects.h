// Finds leak suspects: follows each stack through the snapshots, and has growth.h judge it.
#pragma once

#include "daemon/analysis/verdicts/trends.h"

// Sets the trends' suspects and their basis.
void suspects_find(struct trends *trends, const struct selected_heap *heap);
