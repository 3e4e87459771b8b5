// What a heap's checks caught, such as double frees, as notices that every format shows.
#pragma once

#include "daemon/analysis/verdicts/notices.h"

// In the text of a notice, these come before its stacks.
#define FINDING_CALL "; in "
#define FINDING_EARLIER_CALL "; earlier call in "

// One notice for each kind of finding from each line, up to a limit, and one for the rest.
// Only --heap and --pid filter findings.
notice_list findings_of_heap(const struct selection *selection, const struct selected_heap *heap);
