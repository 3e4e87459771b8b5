// The few answers with which a summary, a text report and a page all open. Each is a question, with
// the sites that answer it in any heap.
#pragma once

#include "daemon/analysis/totals/shown_site.h"
#include "daemon/analysis/verdicts/trends.h"

enum question {
    QUESTION_LEAKED,      // what nothing points to
    QUESTION_GROWTH,      // the leak suspects
    QUESTION_NEVER_FREED, // what a finished run left live, where that was not searched
    QUESTION_MOST,        // what holds the selection's metric: the peak, or what is live
    QUESTION_ALLOCATED,   // in the heaps whose frees are not known, which hold no such thing
    QUESTION_CHURN,
    QUESTION_COUNT,
};

struct answer_row {
    struct shown_site site;
    const struct selected_heap *heap; // of the answer's selection
    double rank;

    struct tally tally, whole;   // but for growth and churn; `whole` is its heap's
    struct leak_suspect suspect; // of growth; its node means nothing
    struct churn_site churn;     // likewise
};

struct answer {
    enum question question;
    const struct selection *selection; // for QUESTION_LEAKED, a derived one
    ARRAY(struct answer_row) rows;     // the heaviest first
    size_t more;                       // the rows that were left out
    double bytes;                      // by which answers are ranked
};

struct answers {
    // Those with something to say, the weightiest first. One on leaks has no rows if a search found
    // none, and one on growth if some stacks rose and none is a suspect.
    ARRAY(struct answer) all;
    struct trends *undecided; // of the largest heap that has such stacks, or NULL

    // Where the resident memory is, which comes before all others if it leads.
    struct selection resident;
    bool has_resident, resident_leads;

    struct selection leaked;
    struct query resident_query, leaked_query;
};

enum { ANSWER_ROWS = 3 };

// The selection must be of heaps, and outlive the answers, which must not be moved.
void answers_make(struct answers *answers, const struct selection *selection);
void answers_free(struct answers *answers);

// Whether a report opens with answers. A query that has a question of its own gets tables.
bool answers_suit(const struct query *query);
