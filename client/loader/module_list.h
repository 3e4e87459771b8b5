// Finds modules in the loader's own list, for a glibc before 2.35, which has no _dl_find_object().
//
// dl_iterate_phdr() would take the loader's lock, which its holder may keep while it waits for ours
// or the program's. So this reads the list with no lock, and has the kernel copy each entry that
// another thread's dlclose() could free. The loader counts what it adds and removes, and a search
// starts again if those counts change under it. Only the first namespace is searched.
#pragma once

#include "client/loader/module.h"

// As module_find(). No entry up to `last_permanent` is ever freed. NULL stands for the loader's
// own.
bool module_list_find(const void *address, const struct link_map *last_permanent,
                      struct loaded_module *module);

// Whether another thread may be in dlopen() or dlclose().
bool module_list_is_changing(void);
