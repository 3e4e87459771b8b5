#include "daemon/analysis/verdicts/answers.h"

#include "daemon/analysis/totals/ranking.h"
#include "daemon/analysis/verdicts/resident.h"
#include "daemon/analysis/verdicts/runtime_blocks.h"
#include "daemon/base/memory.h"

// So many of the largest heaps each keep a row among what holds the most.
enum { HEAPS_WITH_A_ROW = 4 };

// Memory that is lost, or keeps growing, matters so many times more than memory that is in use.
static const double LEAK_WEIGHT = 10;

// A row is left out below this share of its answer's first. What was never freed is left out below
// it too, and above the other, where the peak says the same.
static const double MINOR_SHARE = 0.01, NEARLY_ALL = 0.9;

bool answers_suit(const struct query *query)
{
    return !query->has_metric && !query->derivation && !query->as_tree && !query->top &&
           !query->heaps.count && !query->in_blocks;
}

// Of a tree that has been built.
static void add_tree(struct answer *answer, const struct call_tree *tree,
                     const struct selected_heap *heap)
{
    struct ranking sites = ranking_under(tree, 0, SHOWN_CALLERS, ANSWER_ROWS);
    const struct tally *whole = &tree->nodes.items[0].total;

    array_for_each (row, &sites.rows)
        *array_push(&answer->rows) =
            (struct answer_row){shown_site_make(tree, row->id, SHOWN_CALLERS), heap,
                                row->tally.bytes, row->tally, *whole};
    answer->more += sites.rest_count;
    answer->bytes = fmax(answer->bytes, whole->bytes);
    array_free(&sites.rows);
}

static void add_sites(struct answer *answer, struct call_tree *tree,
                      const struct selected_heap *heap)
{
    call_tree_build(tree, heap, heap->metric);
    add_tree(answer, tree, heap);
}

static bool was_searched(const struct answers *answers, const struct selected_heap *heap)
{
    return answers->leaked.heaps.count && heap_is_mallocs(heap->name) &&
           !answers->leaked.derived->scans.unknown;
}

// What the runtime keeps is nobody's to free. `is_runtime` is made when it is first needed.
static void add_never_freed(struct answer *answer, struct call_tree *tree,
                            const struct selected_heap *heap, bool **is_runtime)
{
    const struct selection *selection = answer->selection;
    double peak = heap->totals[METRIC_PEAK].bytes;
    double live = heap->totals[METRIC_LIVE].bytes;
    site_tallies sites = {0};

    if (heap->metric != METRIC_PEAK || !selection_heap_has(selection, heap, METRIC_LIVE) ||
        live < MINOR_SHARE * peak || (live >= NEARLY_ALL * peak && heap->parts.count == 1))
        return;
    if (!*is_runtime)
        *is_runtime = runtime_blocks_match(selection->filter.profile);
    array_for_each (part, &heap->parts)
        array_for_each (site, &part->sites)
            if (!(*is_runtime)[selection->profile->sites.items[*site].node])
                *array_push(&sites) =
                    (struct site_tally){*site, selection_tally(selection, *site, METRIC_LIVE)};

    call_tree_build_from(tree, &sites);
    if (tree->nodes.items[0].total.bytes >= MINOR_SHARE * peak)
        add_tree(answer, tree, heap);
    array_free(&sites);
}

static void add_trends(struct answers *answers, struct answer of[QUESTION_COUNT],
                       const struct selected_heap *heap)
{
    struct trends *trends = memory_zeroed(1, sizeof *trends);
    struct answer *growth = &of[QUESTION_GROWTH];
    struct answer *churn = &of[QUESTION_CHURN];

    trends_make(trends, growth->selection, heap, SHOWN_CALLERS);
    array_for_each (suspect, &trends->suspects) {
        double gain = suspect->points[GROWTH_LEVELS - 1] - suspect->points[suspect->onset];
        size_t callers = suspect->has_many_callers ? 0 : SHOWN_CALLERS;
        *array_push(&growth->rows) =
            (struct answer_row){shown_site_make(&trends->tree, suspect->node, callers), heap,
                                suspect->rate, .suspect = *suspect};
        growth->bytes +=
            suspect->is_freed_later && !suspect->reach.lost ? gain / LEAK_WEIGHT : gain;
    }
    for (size_t i = 0; i < trends->churners.count && i < ANSWER_ROWS; i++) {
        const struct churn_site *site = &trends->churners.items[i];
        *array_push(&churn->rows) =
            (struct answer_row){shown_site_make(&trends->tree, site->node, CHURN_CALLERS), heap,
                                site->short_lived.blocks, .churn = *site};
    }
    churn->more += trends->churners.count > ANSWER_ROWS ? trends->churners.count - ANSWER_ROWS : 0;

    if (!answers->undecided && trends->turnover.count + trends->undecided.count) {
        answers->undecided = trends;
    } else {
        trends_free(trends);
        free(trends);
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct answer_row *first = left;
    const struct answer_row *second = right;
    bool is_lost = reach_is_lost(&first->suspect.reach);

    if (is_lost != reach_is_lost(&second->suspect.reach))
        return is_lost ? -1 : 1;
    if (first->rank == second->rank && first->heap == second->heap)
        return order_by_amount(first->tally.bytes, second->tally.bytes, first->site.frames[0].line,
                               second->site.frames[0].line);
    return order_by_amount(first->rank, second->rank, (uintptr_t)first->heap,
                           (uintptr_t)second->heap);
}

static bool is_heaps_first(const struct answer *answer, const struct answer_row *row, size_t kept)
{
    for (size_t i = 0; i < kept; i++)
        if (answer->rows.items[i].heap == row->heap)
            return false;
    return row->heap - answer->selection->heaps.items < HEAPS_WITH_A_ROW;
}

static void keep_heaviest(struct answer *answer)
{
    struct answer_row *rows = answer->rows.items;
    bool is_of_each_heap =
        answer->question == QUESTION_MOST || answer->question == QUESTION_ALLOCATED;
    size_t kept = 0;

    if (!rows)
        return;
    qsort(rows, answer->rows.count, sizeof *rows, compare_rows);
    array_for_each (row, &answer->rows) {
        bool is_heavy = kept < ANSWER_ROWS && row->rank >= MINOR_SHARE * rows[0].rank;
        if (is_heavy || (is_of_each_heap && is_heaps_first(answer, row, kept)))
            rows[kept++] = *row;
        else
            shown_site_free(&row->site);
    }
    answer->more += answer->rows.count - kept;
    answer->rows.count = kept;
}

static int compare_answers(const void *left, const void *right)
{
    const struct answer *first = left;
    const struct answer *second = right;

    return order_by_amount(first->bytes, second->bytes, first->question, second->question);
}

// Returns whether the profile has it.
static bool derive(struct selection *derived, struct query *query,
                   const struct selection *selection, enum derivation derivation)
{
    struct error error;

    *query = *selection->query;
    query->derivation = derivation;
    query->in_blocks = false;
    if (selection_make(derived, selection->filter.profile, query, &error) == 0 &&
        derived->heaps.count)
        return true;
    selection_free(derived);
    return false;
}

static void add_leaks(struct answers *answers, struct answer *answer)
{
    struct call_tree tree;

    answer->selection = &answers->leaked;
    call_tree_init_sites(&tree, &answers->leaked, 0, SHOWN_CALLERS);
    add_sites(answer, &tree, &answers->leaked.heaps.items[0]);
    call_tree_free(&tree);
}

static void add_heaps(struct answers *answers, struct answer of[QUESTION_COUNT],
                      const struct selection *selection)
{
    bool *is_runtime = NULL;
    struct call_tree tree;

    call_tree_init_sites(&tree, selection, CALL_TREE_HIGHEST_PEAK, SHOWN_CALLERS);
    array_for_each (heap, &selection->heaps) {
        if (heap->is_covered || !heap->has_figures)
            continue;
        add_sites(&of[heap->metric == selection->metric ? QUESTION_MOST : QUESTION_ALLOCATED],
                  &tree, heap);
        if (!was_searched(answers, heap))
            add_never_freed(&of[QUESTION_NEVER_FREED], &tree, heap, &is_runtime);
    }
    free(is_runtime);
    call_tree_free(&tree);
}

// A leak that is known comes before one that is suspected, and that before what may be neither.
static void weigh(struct answer of[QUESTION_COUNT])
{
    double next = 0;

    of[QUESTION_ALLOCATED].bytes = 0; // it is no memory that anything holds
    for (enum question question = QUESTION_MOST; question-- > 0;) {
        double bytes = of[question].bytes * LEAK_WEIGHT;
        of[question].bytes = bytes > of[QUESTION_MOST].bytes ? fmax(bytes, next) : bytes;
        next = fmax(next, of[question].bytes);
    }
}

void answers_make(struct answers *answers, const struct selection *selection)
{
    struct answer of[QUESTION_COUNT];

    *answers = (struct answers){0};
    for (enum question question = 0; question < QUESTION_COUNT; question++)
        of[question] = (struct answer){question, selection};

    // These need much memory for a while, so they come before the views, which keep theirs.
    array_for_each (heap, &selection->heaps)
        if (!heap->is_covered && heap->has_figures)
            add_trends(answers, of, heap);

    answers->has_resident =
        derive(&answers->resident, &answers->resident_query, selection, DERIVED_RESIDENT);
    answers->resident_leads = answers->has_resident && resident_leads(&answers->resident);
    if (derive(&answers->leaked, &answers->leaked_query, selection, DERIVED_LEAKED))
        add_leaks(answers, &of[QUESTION_LEAKED]);
    add_heaps(answers, of, selection);
    weigh(of);

    for (enum question question = 0; question < QUESTION_COUNT; question++) {
        keep_heaviest(&of[question]);
        if (of[question].rows.count ||
            (question == QUESTION_LEAKED && answers->leaked.heaps.count) ||
            (question == QUESTION_GROWTH && answers->undecided))
            *array_push(&answers->all) = of[question];
    }
    if (answers->all.count)
        qsort(answers->all.items, answers->all.count, sizeof *answers->all.items, compare_answers);
}

void answers_free(struct answers *answers)
{
    array_for_each (answer, &answers->all) {
        array_for_each (row, &answer->rows)
            shown_site_free(&row->site);
        array_free(&answer->rows);
    }
    array_free(&answers->all);
    if (answers->undecided)
        trends_free(answers->undecided);
    free(answers->undecided);
    selection_free(&answers->resident);
    selection_free(&answers->leaked);
}
