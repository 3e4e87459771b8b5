// What keeps a figure, or the profile as a whole, from passing a check.
#pragma once

#include "daemon/check/measure.h"

// Call it once the estimates are made. It sets all else in each measure, and the `problems`.
void problems_find(struct measurements *measurements);
