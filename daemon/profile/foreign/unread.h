// Files of other tools that heaptap knows and does not read. Each function returns NULL, or a
// clause that follows the file's name, and says what it is and what to do.
#pragma once

#include "daemon/profile/input.h"

const char *unread_by_start(const struct input *input);
const char *unread_by_first_line(const char *line);
