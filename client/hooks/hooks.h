// Puts hooks on the entries of allocators' functions for the length of a session.
//
// Nothing that a thread may still be in is ever unmapped or rewritten. So trampolines stay, and the
// next session uses them again.
#pragma once

#include "client/base/system.h"
#include "common/attach.h"
#include "common/ring.h"

// The command reads this from outside, to tell the program's code from ours.
extern HIDDEN struct hook_words hook_words;

// Makes the trampolines, and registers the list's heaps. It changes none of the program's code but
// for padding. A heap is left out unless all of its functions that release blocks can be hooked.
// The loader must not add or remove a module meanwhile.
enum hook_fault hooks_prepare(const struct hook_list *list);

// Puts in the hooks that were prepared, if the process is in a session. They come out at its end.
enum hook_fault hooks_install(void);
