// Holds what the user said of a function's arguments against what its DWARF says.
#pragma once

#include "daemon/attach/custom_allocators.h"
#include "daemon/attach/functions/prototype.h"

// Gives the signature that its hook needs, or fails if the user's cannot be right. `is_checked`
// becomes false if an argument that matters lies past what the prototype knows.
int custom_signature_check(const struct custom_function *function,
                           const struct prototype *prototype, struct hook_signature *signature,
                           bool *is_checked, struct error *error);
