// Reads and writes `.heaptap` recordings. docs/recording-format.md describes the bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

enum recording_extent {
    RECORDING_WHOLE,
    RECORDING_LATEST, // no snapshots, and only the accounts that tell of the present
    RECORDING_OPEN, // the whole so far; it is incomplete until the session or recording_end() ends
                    // it
};

// Writes to a descriptor that stays the caller's, with write() alone, so a pipe will do.
// Its functions return 0 or a negative errno. After a failure, only destroy it.
struct recording_writer;

struct recording_writer *recording_writer_create(int fd);
void recording_writer_destroy(struct recording_writer *writer);

// Begins the file, with all that `profile` holds. Call it once.
int recording_write(struct recording_writer *writer, const struct profile *profile,
                    enum recording_extent extent);

// Brings the file up to date with the same profile. Call it once after each history_take(), before
// any more totals are set and before history_thin(). It appends the entries that were added, the
// processes and heaps that differ, the whole totals of the sites in the newest snapshot, and that
// snapshot. A location's lines are written with it, once, so set them before this call.
int recording_append(struct recording_writer *writer, const struct profile *profile);

// Marks an open file as complete, for a session that goes on in another. Call it just after a
// write.
int recording_end(struct recording_writer *writer, const struct profile *profile);

uint64_t recording_writer_size(const struct recording_writer *writer);

// Whether a file that starts with these bytes is a recording, of any version.
bool recording_recognise(const void *start, size_t size);

// Reads from the descriptor's current position to its end. A cut or damaged file gives what
// precedes the damage, with a note that says so. So does one that its writer has abandoned. `name`
// is for messages.
int recording_read(int fd, const char *name, struct profile **profile, struct error *error);
