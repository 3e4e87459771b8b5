// The closing summary of a session: each heap's figures and top sites, and whatever its reader
// must know before trusting them. It is coloured if the stream is a terminal.
#pragma once

#include <stdio.h>

#include "daemon/profile/profile.h"

void summary_write(FILE *stream, const struct profile *profile);
