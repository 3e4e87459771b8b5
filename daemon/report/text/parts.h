// The parts of the text report that have files of their own.
#pragma once

#include "daemon/analysis/verdicts/resident.h"
#include "daemon/report/text/terminal.h"

// Leak suspects and churn (trends.c).
void text_write_trends(const struct terminal *terminal, const struct selected_heap *heap);

// The call tree, from the outermost calls in (tree.c).
void text_write_tree(const struct terminal *terminal, const struct selected_heap *heap);

// The report of a selection of resident memory, and its pieces (resident.c). An owner does not end
// its row.
void text_write_resident(const struct terminal *terminal);
void text_write_resident_total(const struct terminal *terminal);
void text_write_owner(const struct terminal *terminal, const struct resident_summary *summary,
                      enum resident_part part, const struct resident_owner *owner, size_t callers,
                      size_t room);
void text_write_advice(const struct terminal *terminal, const struct resident_summary *summary);

// Writes the account that goes with a selection of heaps, if it is wanted or explains more than
// they do (resident_opening.c). Returns whether it wrote one that is worth a closer look.
bool text_open_with_resident(const struct terminal *terminal, bool is_wanted);

// Each process's share of a derived selection (text.c).
void text_write_processes(const struct terminal *terminal);

// The report of a selection of what leaked or is held (leaks.c).
void text_write_scan(const struct terminal *terminal);

// The same in a few lines, beside a selection of heaps, if their processes were searched. Returns
// whether there were any such blocks.
bool text_write_scan_briefly(const struct terminal *outer, enum derivation derivation);
