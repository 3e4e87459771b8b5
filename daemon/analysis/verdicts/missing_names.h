// Says how to get names, when frames with none hide much of what a report shows.
#pragma once

#include "daemon/analysis/verdicts/notices.h"

// At most one notice, about the largest heap. The caller frees the list.
notice_list missing_names_notices(const struct selection *selection);
