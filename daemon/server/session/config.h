// Turns a session's settings into what its clients are told.
#pragma once

#include <stdbool.h>

#include "common/record.h"
#include "daemon/base/error.h"
#include "proto/control.pb-c.h"

enum { LARGE_RING = 8 << 20, SMALL_RING = 1 << 20 };

// Fills in all but `session_id` and `may_wait`. Fails if the settings are past a limit.
int session_config_prepare(struct session_config *config, const Control__Settings *settings,
                           struct error *error);

// Whether some heap is sampled so finely that records come fast.
bool session_config_is_fine(const struct session_config *config);
