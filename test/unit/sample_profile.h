// A small profile that uses every field, for the tests of the file formats.
#pragma once

#include <stdio.h>

#include "daemon/profile/profile.h"

// The sample as it stands at its first snapshot, at 1 s.
struct profile *sample_profile_begin(void);

// Moves it on to its second and last snapshot, at 2 s, where the session ends.
void sample_profile_finish(struct profile *profile);

struct profile *sample_profile(void);

// Adds sites to heap 0, three new nodes each, with pseudo-random sampled totals.
void sample_profile_grow(struct profile *profile, uint32_t sites);

// Fails the test unless every index in the profile is valid and every amount is a number.
void assert_profile_is_sound(struct profile *profile);

// An unnamed file that holds these bytes, positioned at its start.
int file_of_bytes(const void *bytes, size_t size);
