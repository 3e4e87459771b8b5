// The executable's full symbol table, which the loader does not map.
#pragma once

#include "client/loader/library.h"

typedef void function_visitor(void *context, const char *name, uint64_t address, uint64_t size);

// Visits each function in it. There are none if the file is stripped, or cannot be read.
void executable_each_function(const struct library *executable, function_visitor *visit,
                              void *context);
