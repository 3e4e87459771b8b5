// Has a thread finish a transfer that our stop has cut short.
//
// The kernel shows a thread's call only while that is blocked, so no look before the stop can be
// sure that there is none.
#pragma once

#include "daemon/attach/gates/image.h"

// For a thread that has just been stopped. It does nothing unless its call has returned a count
// that is short for no other reason.
void transfers_finish(const struct image *image, pid_t thread);
