// --allocator for a command that has yet to start.
#pragma once

#include "daemon/attach/custom_allocators.h"

// Finds the functions in the program's files, checks that each can be hooked, and puts their specs
// in this process's environment for the shim.
int custom_launch_prepare(const struct custom_allocators *allocators, const char *program,
                          const text_list *debug_folders, struct error *error);
