// Reads heap profiles in pprof's format, whoever wrote them.
#pragma once

#include "daemon/profile/input.h"
#include "daemon/profile/profile.h"

// The comments by which a file that heaptap wrote carries what the format has no field for.
#define PPROF_PEAK_COMMENT "inuse_space and inuse_objects are the peak, not what is live"
#define PPROF_LOSS_PREFIX "loss: "
#define PPROF_NOTE_PREFIX "note: "

// A frame that was supplied by name is written with a made-up address, which has this top byte.
// No code can be at such an address.
#define PPROF_NAMED_FRAME UINT64_C(0x4e00000000000000)
#define PPROF_NAMED_FRAME_MASK UINT64_C(0xff00000000000000)

// Processes and heaps come from the labels `pid` and `heap`. `lacks` says what the file has not.
int pprof_read(struct input *input, struct profile **profile, struct error *error);
