// The parts of the text report that have files of their own.
#pragma once

#include "daemon/analysis/verdicts/resident.h"
#include "daemon/analysis/verdicts/trends.h"
#include "daemon/report/text/terminal.h"

// The report that opens with answers, and the end of a title that says how to see more (answers.c).
void text_write_answers(FILE *stream, const struct selection *selection);
void text_end_title(const struct terminal *terminal, const struct query *query, const char *metric);

// The peaks of a heap's processes and its tags, with so many rows as a rule; and each process's
// share of a derived selection (text.c).
void text_write_parts_and_tags(const struct terminal *terminal, const struct selected_heap *heap,
                               size_t usual_rows);
void text_write_processes(const struct terminal *terminal);

// Leak suspects and churn (trends.c). A row's site goes between its beginning and any end.
void text_write_trends(const struct terminal *terminal, const struct selected_heap *heap);
void text_begin_suspect(const struct terminal *terminal, const struct selected_heap *heap,
                        const struct leak_suspect *suspect);
void text_end_suspect(const struct terminal *terminal, const struct selected_heap *heap,
                      const struct leak_suspect *suspect);
void text_begin_churner(const struct terminal *terminal, const struct selected_heap *heap,
                        const struct churn_site *site);
void text_write_paragraph(const struct terminal *terminal, char *text); // frees it

// The call tree, from the outermost calls in (tree.c).
void text_write_tree(const struct terminal *terminal, const struct selected_heap *heap);

// The report of a selection of resident memory, and its pieces (resident.c). Neither the total
// nor an owner ends its line.
void text_write_resident(const struct terminal *terminal);
void text_write_resident_total(const struct terminal *terminal);
void text_write_owner(const struct terminal *terminal, const struct resident_summary *summary,
                      enum resident_part part, const struct resident_owner *owner, size_t callers,
                      size_t room);
void text_write_advice(const struct terminal *terminal, const struct resident_summary *summary);

// The account that goes with the terminal's selection of heaps, in a few lines, or if it is wanted
// in a dozen (resident_opening.c).
void text_open_with_resident(const struct terminal *outer, const struct selection *account,
                             bool is_wanted);

// The report of a selection of what leaked or is held, and its total, which does not end its line
// (leaks.c).
void text_write_scan(const struct terminal *terminal);
void text_write_scan_total(const struct terminal *terminal);

// The roots that hold the blocks of a selection of heaps, in a few lines, if they were searched.
void text_write_holders(const struct terminal *outer);
