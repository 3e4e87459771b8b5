// The most that a part's sites held at once.
//
// That is more than their share of the heap's peak, if a filter has left other sites out. It is
// known for one tag and for one thread name. Otherwise it has only bounds.
#pragma once

#include "daemon/analysis/select/selection.h"

// Sets `own_peak` in each part, once its sites are gathered.
void own_peaks_find(struct selection *selection);
