// For a shim that cannot work in its process.
#pragma once

#include "common/record.h"

// Tells any session that waits for the process why it is left out, and leaves a presence file that
// tells later ones. Of the C library it calls only what every one has.
void aside_announce(enum obstacle obstacle, char **environment);
