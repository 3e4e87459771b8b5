// Tags that follow tasks. heaptap.tag keeps the `with` blocks that are open in a context variable,
// and the core asks for the innermost whenever it records an allocation, in any heap.
#pragma once

#include "client/python/interpreter.h"

// Gives the module the type `Scope` and the variable `scopes`. Returns 0, or -1 with an exception.
int tags_add_to(PyObject *module);

// A number for the calling thread's context, or 0 if it has yet to set any variable.
PyObject *tags_context_id(void);
