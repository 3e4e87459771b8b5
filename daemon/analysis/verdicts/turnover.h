// Tells growth from turnover. A stack's live bytes also rise when its blocks take the place of
// others: those of another line, or those from before the session, whose frees are not seen.
// docs/reports.md gives the rules.
#pragma once

#include "daemon/analysis/verdicts/tracks.h"

enum rise_cause {
    RISE_UNDECIDED,
    RISE_GROWTH,
    RISE_TURNOVER,
    RISE_WITHOUT_MEMORY, // it frees no old blocks, yet the process's memory did not rise with it
};

// A track whose live bytes rose.
struct riser {
    const struct track *track;
    bool is_sustained;
    enum rise_cause cause;
};

typedef ARRAY(struct riser) riser_list;

// Each of these sets the causes of all the risers of one process's heap.

// For a heap whose every block could be seen. `rest` is the sum of its other tracks.
void turnover_judge_whole(riser_list *risers, const struct growth_series *rest);

// For a process that the session joined late. Every track that rose must be among the risers.
void turnover_judge_late(riser_list *risers, const struct tracks *tracks);

// Whether the process's memory is known, and neither keeps rising nor has moved much.
bool turnover_memory_is_flat(const struct tracks *tracks);
