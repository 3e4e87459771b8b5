// How reports word their opening answers. As in wording.h, the caller frees and escapes.
#pragma once

#include "daemon/analysis/verdicts/answers.h"

// "At the peak", "Leak suspects".
char *wording_question(const struct answer *answer);

// The metric whose report has more of it: "peak", "leaked".
const char *wording_metric_for_more(const struct answer *answer);

// "heaptap report app.heaptap --metric peak", with the query's filters. Without a file's name it is
// only the option.
char *wording_command_for_more(const struct query *query, const char *metric);

// "169 KiB at 602 ms, 648 KiB at 2.86 s, in 3 processes"
char *wording_course(const struct selected_heap *heap, const struct leak_suspect *suspect);

// "64 B on average, most freed within 10 µs"
char *wording_churn(const struct churn_site *site);
