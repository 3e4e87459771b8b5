// Packs one interval's figures as Pyroscope takes them: a folded profile for each process name and
// heap, since heaps must not be added up.
#pragma once

#include "daemon/fleet/push/sender.h"
#include "daemon/fleet/shared/tag_quota.h"

struct interval {
    uint64_t end; // on the monotonic clock
    uint64_t duration;
};

option_parser option_label; // text_list, of KEY=VALUE

// Gives the batches to the sender.
void batches_send(struct sender *sender, struct profile *profile, const sample_list *samples,
                  const text_list *labels, tag_quota *tags, struct interval interval);
