// What a report says beside its leak suspects, or in place of them.
#pragma once

#include "daemon/analysis/verdicts/trends.h"

// What to say in place of an empty list, as a clause with no full stop. The caller frees it.
char *wording_no_suspects(const struct trends *trends);

// Sentences on why live bytes rose where there is no suspect. It may be empty; the caller frees it.
char *wording_turnover(const struct trends *trends);
