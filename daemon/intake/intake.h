// Turns one client's records into totals.
//
// It keeps the totals of each distinct stack and the live sampled blocks, never a log, so its
// memory follows the program's shape and not the length of the run. A stack is known here only by
// its hash; its frames go to the archive once, when it is new.
//
// Every byte is untrusted, and may change while it is being read.
#pragma once

#include "daemon/base/error.h"
#include "daemon/intake/module_files.h"

struct intake_options {
    uint64_t start_time;        // of the client's hello, in the session's clock
    uint64_t snapshot_above;    // live bytes in one heap; 0 for no such snapshots
    struct module_files *files; // NULL to open none
};

struct intake *intake_create(const struct intake_options *options);
void intake_destroy(struct intake *intake);

// Reads whole records from `size` bytes, but none that starts at or after `starts_before`, and
// none after one that makes a snapshot due. Sets `used`. Fails if the stream makes no sense.
int intake_read(struct intake *intake, const char *bytes, size_t size, size_t starts_before,
                size_t *used, struct error *error);

// Whether a snapshot is due before more is read. Either the program has asked for one, or a heap
// has passed its threshold, which starts at `snapshot_above` and doubles each time.
bool intake_wants_snapshot(const struct intake *intake);

// Returns that snapshot's name, which the caller frees, or NULL. Reading can then go on.
char *intake_take_snapshot_name(struct intake *intake);

// The update being gathered, for others to add to.
struct update *intake_update(struct intake *intake);

// Completes that update with the totals that have changed, and moves it to `update`.
void intake_take_update(struct intake *intake, struct update *update);

struct intake_figures {
    uint64_t samples;
    uint64_t memory; // roughly what the daemon holds for this client
};

struct intake_figures intake_figures(const struct intake *intake);

struct intake_heap {
    char name[HEAP_NAME_SIZE];
    struct profile_heap figures; // its interval is 0 if the heap is off
    double live_bytes, peak_bytes, allocated_bytes, snapshot_threshold;
};

// NULL unless the client has announced it.
const struct intake_heap *intake_find_heap(const struct intake *intake, uint32_t heap);
