// Judges measurements against limits. A figure fails only if all of its range is over the limit,
// and passes only if all of it is within.
#pragma once

#include <stdio.h>

#include "daemon/analysis/totals/ranking.h"
#include "daemon/check/baseline.h"

// The first three are the exit statuses of `heaptap check`.
enum verdict { VERDICT_PASS, VERDICT_FAIL, VERDICT_NONE, VERDICT_SKIPPED };

enum limit_kind { LIMIT_NONE, LIMIT_SIZE, LIMIT_RISE_BYTES, LIMIT_RISE_PERCENT };

struct limit {
    enum limit_kind kind;
    double amount;
};

struct limits {
    struct limit of_heaps[FIGURE_COUNT];
    struct limit resident;
};

// One limit, applied to one process's heap, or to its resident memory.
struct judgement {
    const struct measured_part *row; // NULL for resident memory, whose figure is the peak
    enum figure figure;
    const struct measure *measure;
    const struct profile_process *process;
    enum verdict verdict;
    const char *reason; // with VERDICT_NONE and VERDICT_SKIPPED
    bool has_limit;     // false if it is a rise over a figure that the baseline lacks
    struct estimate limit;
    double excess;               // the bytes over the limit, with VERDICT_FAIL
    const struct estimate *base; // or NULL
};

// Whether a limit on leaks was held against what was unreachable, and not what was never freed.
static inline bool judgement_is_of_search(const struct judgement *judgement)
{
    return judgement->row && judgement->row->scan &&
           judgement->measure == &judgement->row->of[FIGURE_LEAKED];
}

struct gate {
    struct measurements *measurements;
    enum verdict verdict;
    ARRAY(struct judgement) judgements;
    notice_list findings;
    ARRAY(char *) reasons; // those that were made for a judgement
};

static inline bool judgement_has_figures(const struct judgement *judgement)
{
    const struct measure *measure = judgement->measure;
    return judgement->verdict == VERDICT_FAIL || !(measure->problem || measure->is_skipped);
}

// The measurements and the baseline must outlive the gate.
void gate_judge(struct gate *gate, struct measurements *measurements, const struct limits *limits,
                const struct baseline *baseline);
void gate_free(struct gate *gate);

// Builds the tree of the blocks that a judgement counted, and returns its stacks, heaviest first.
struct ranking gate_rank_stacks(const struct gate *gate, const struct judgement *judgement,
                                struct call_tree *tree, size_t limit);

// The notices of the profile, and the losses of its heaps.
notice_list gate_notices(const struct gate *gate);

// Each is defined in the file of its name. `rows` is the most stacks to show for a failure.
void verdict_text_write(FILE *stream, const struct gate *gate, size_t rows);
void verdict_json_write(FILE *stream, const struct gate *gate, size_t rows);

// The stacks at a tag's or a thread's own peak are not kept, so those that allocated stand for
// them.
enum figure gate_ranked_figure(const struct judgement *judgement);
