// How every report words its headings and figures. The caller frees what is returned as `char *`,
// and escapes it, since it may quote the profiled program.
#pragma once

#include "daemon/analysis/select/selection.h"
#include "daemon/base/units.h"

// The command, or else the best name that there is for what was profiled.
const char *wording_subject(const struct selection *selection);

// "pid 4211 · ran 4.20 s · peak RSS 18.0 MiB"
char *wording_circumstances(const struct selection *selection);

// "sampled every 4.00 KiB on average"
char *wording_sampling(const struct selected_heap *heap);

// "at the peak", "still live at the end", "allocated in the first 90.0 s"
char *wording_metric(const struct selection *selection, enum metric metric);

// When and where a heap's peak was, and that a sampled one runs high. It may be empty.
char *wording_peak(const struct selection *selection, const struct selected_heap *heap);

// "12.0 MiB requested · 16.0 MiB reserved · 21.5 MiB resident (RSS)". It is empty if the profile
// has neither of the last two.
char *wording_footprint(const struct selection *selection, const struct selected_heap *heap);

// "nginx (pid 4211) exited with status 1", for a process that exited or was killed.
char *wording_ending(const struct profile *profile, const struct profile_process *process);

// "+1.50 MiB/s", or per minute or hour if it is slower.
struct units_text wording_rate(double bytes_per_second);

// Appends a clause to a text, and frees both.
char *wording_join(char *text, const char *separator, char *clause);

// "1.50 MiB" or "1,234"; a change has a sign too.
struct units_text wording_number(double amount, bool in_blocks);
struct units_text wording_change(double amount, bool in_blocks);

// "1.50 MiB" or "1,234 blocks".
struct units_text wording_amount(const struct tally *tally, bool in_blocks);

// The 95% interval: "±3.1%", "-60% +150%", "exact", or nothing if the profile does not say.
struct units_text wording_uncertainty(const struct selection *selection,
                                      const struct selected_heap *heap, const struct tally *tally,
                                      bool in_blocks);

// The ending that makes a noun plural.
static inline const char *wording_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
