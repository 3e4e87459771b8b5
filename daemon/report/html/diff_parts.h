// The parts of a diff's page that have files of their own.
#pragma once

#include "daemon/analysis/verdicts/diff.h"
#include "daemon/report/html/document.h"

// The member "sites", and the tables that it refers to (diff_sites.c).
void html_put_diff_sites(struct json_writer *json, const struct diff *diff);

// The member "answers": what grew and what shrank, in any heap (diff_answers.c).
void html_put_diff_answers(struct json_writer *json, const struct diff *diff);

// The member "breakdown" of a derived profile's heap, which stands in place of the answers.
void html_put_diff_breakdown(struct json_writer *json, const struct diff *diff,
                             const struct diff_heap *heap);

// Any frame of code has a module or a file.
static inline bool html_is_label(const struct diff *diff, uint32_t function)
{
    const struct diff_function *entry = &diff->functions.items[function];
    return diff->after->derived && !*entry->module && !*entry->file;
}
