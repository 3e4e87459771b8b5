// Tokens and passwords. They come from files, since anyone can read a command line.
#pragma once

#include "daemon/base/options.h"

enum { SECRET_SIZE = 4096 };

// Padded with zeros, and empty if there is none.
struct secret {
    char text[SECRET_SIZE];
};

option_parser option_secret; // struct secret, from the one line of the file that is named

// Its time does not depend on the secret.
bool secret_matches(const struct secret *secret, const char *guess);
