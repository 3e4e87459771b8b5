// The slow path of the inline countdown in <heaptap/heaptap.h>.
#pragma once

#include <heaptap/heaptap.h>

#include "client/session/recorder.h"

// Judges the block that ended the countdown, and starts it again.
struct verdict countdown_judge(struct heaptap_countdown *countdown, uint32_t heap, uint64_t size);
