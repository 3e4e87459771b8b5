// Packs one interval's figures as Pyroscope takes them: a profile for each process name and heap,
// since heaps must not be added up, and each within the server's limits.
#pragma once

#include "daemon/fleet/push/sender.h"
#include "daemon/fleet/shared/deltas.h"

struct interval {
    uint64_t from, until; // seconds since 1970
    uint64_t duration;    // nanoseconds
};

option_parser option_label; // text_list, of KEY=VALUE

// Gives the batches to the sender. It uses up the profile.
void batches_send(struct sender *sender, struct profile *profile, const sample_list *samples,
                  const text_list *labels, struct interval interval);
