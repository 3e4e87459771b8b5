// Tells the user of calls that the hooks will miss, and of functions that they may not have meant.
#pragma once

#include "daemon/attach/custom_search.h"

// The search must have every function by now.
void custom_warnings_print(struct custom_search *search, const struct custom_function *function);
