// Applies one client's updates to the session's profile, translating the client's numbers into the
// profile's and naming addresses as stacks first use them. It runs on the archive's thread.
#pragma once

#include "daemon/intake/update.h"
#include "daemon/profile/prune.h"
#include "daemon/symbols/symbolizer.h"

struct translator *translator_create(void);
void translator_destroy(struct translator *translator);

// Takes the update's files, and returns the index of its process.
uint32_t translator_apply(struct translator *translator, struct update *update,
                          struct profile *profile, struct symbolizer *symbolizer);

// Follows profile_prune(), which must have kept the translator's process.
void translator_renumber(struct translator *translator, const struct renumbering *renumbering);

// For the account in an update that has just been applied. `name` may be NULL.
void translator_add_account(const struct translator *translator, const struct account *account,
                            uint64_t time, const char *name, struct profile *profile);

void translator_add_note(struct profile *profile, uint32_t process, const struct update_note *note);

// Call it after the update that it came with.
void translator_add_scan(const struct translator *translator, const struct update_scan *scan,
                         uint64_t time, struct profile *profile);
