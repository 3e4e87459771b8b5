// Finds leak suspects: the tracks that keep rising (growth.h), and not by turnover (turnover.h).
#pragma once

#include "daemon/analysis/verdicts/trends.h"

// Sets all that the trends say of growth.
void suspects_find(struct trends *trends, const struct selected_heap *heap);
