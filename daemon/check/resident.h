// The figure that --max-resident judges: the highest RSS of each process, without heaptap's share.
#pragma once

#include "daemon/check/measure.h"

void resident_measure_processes(struct measurements *measurements);

// Selects the highest account of a process, through a query that the caller keeps. Returns false if
// it has none. The caller frees the selection either way.
bool resident_select_highest(struct selection *selection, struct query *query,
                             const struct profile *profile, const struct profile_process *process);
