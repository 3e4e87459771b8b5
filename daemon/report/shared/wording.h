// How every report words its headings and figures. The caller frees what is returned as `char *`,
// and escapes it, since it may quote the profiled program.
#pragma once

#include "daemon/analysis/totals/shown_site.h"
#include "daemon/analysis/verdicts/diff.h"
#include "daemon/analysis/verdicts/trends.h"
#include "daemon/base/units.h"

// The command, or else the best name that there is for what was profiled.
const char *wording_subject(const struct selection *selection);

// "pid 4211 · 4.20 s · highest RSS seen 18.0 MiB"
char *wording_circumstances(const struct selection *selection);

// "sampled every 4.00 KiB on average"
char *wording_sampling(const struct selected_heap *heap);

// "at the peak", "still live at the end", "allocated in the first 90.0 s"
char *wording_metric(const struct selection *selection, enum metric metric);

// What the total of a derived selection is: "RSS at its highest", "unreachable at exit".
char *wording_derived(const struct selection *selection);

// When and where a heap's peak was, and the filtered sites' own peak. It may be empty.
char *wording_peak(const struct selection *selection, const struct selected_heap *heap);

// "12.0 MiB requested · 16.0 MiB reserved · 21.5 MiB resident (RSS)". It is empty if the profile
// has neither of the last two.
char *wording_footprint(const struct selection *selection, const struct selected_heap *heap);

// "pool.c:31", or else the module, unless the name of the frame says that already.
char *wording_place(const struct frames *frames, uint32_t index, bool with_line);

// The same, but "line 31" of a frame that is named after its file.
char *wording_shown_place(const struct shown_frame *frame);

// "parse pool.c:31 via libxml2 ← load ← main", with so many callers.
char *wording_site(const struct call_tree *tree, uint32_t node, size_t callers);

// "+1.50 MiB/s", or per minute or hour if it is slower.
struct units_text wording_rate(double bytes_per_second);

// "1.50 MiB" or "1,234"; a change has a sign too.
struct units_text wording_number(double amount, bool in_blocks);
struct units_text wording_change(double amount, bool in_blocks);

// "1.50 MiB" or "1,234 blocks".
struct units_text wording_amount(const struct tally *tally, bool in_blocks);

// The 95% interval: "±3.1%", "-60% +150%", "exact", or nothing if the profile does not say.
struct units_text wording_uncertainty(const struct selection *selection,
                                      const struct selected_heap *heap, const struct tally *tally,
                                      bool in_blocks);

// "exact", "sampled", "incomplete", "or more" or nothing.
const char *wording_precision(enum precision precision);

// A churning site's median lifetime: "10 µs", "100 µs" or "1 ms".
const char *wording_lifetime(uint64_t bound);

// What to say in place of an empty list, as a clause with no full stop.
const char *wording_no_churn(const struct trends *trends);

// "live bytes, 10.0 s → 42.0 s" and "sampled every 4.00 KiB on average".
char *wording_diff(const struct diff *diff);
char *wording_diff_heap(const struct diff *diff, const struct diff_heap *heap);
