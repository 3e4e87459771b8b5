// The recording that grows on disk while a session runs.
//
// It is appended to after each snapshot, so it opens whenever its writer is killed, and is written
// afresh when thinning has left much of it outdated. A file of the same name that was there before
// stays until the session is complete; meanwhile the recording is NAME.partial.
#pragma once

#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

// Takes the descriptor of the folder, and touches nothing in it yet. `label` is for messages.
// `max_size` bounds this file and the older ones together; 0 is no bound.
struct recording_file *recording_file_create(int folder, const char *name, const char *label,
                                             uint64_t max_size);
void recording_file_destroy(struct recording_file *file);

// Call it once after each history_take(). After a failure the file is as it last was whole, and
// the next call tries again.
int recording_file_update(struct recording_file *file, const struct profile *profile,
                          struct error *error);

// Whether it has used its share of the size budget.
bool recording_file_is_full(const struct recording_file *file);

// Renames it NAME.1.heaptap, moves older ones up, and starts again with `profile`.
int recording_file_rotate(struct recording_file *file, const struct profile *profile,
                          struct error *error);

// After the last update has succeeded: gives it its name. Returns a descriptor of it.
int recording_file_finish(struct recording_file *file, struct error *error);

// Fails if a running session keeps its recording at `path`.
int recording_file_check_unused(const char *path, struct error *error);
