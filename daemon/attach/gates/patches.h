// Another process's code as it was before heaptap changed any of it, and changes to it from
// outside.
#pragma once

#include "common/attach.h"
#include "daemon/attach/gates/image.h"

// Changes that earlier attaches may have left: gates of a command that was killed, and hooks in a
// process that has not allocated since its session ended.
typedef ARRAY(struct hook_word) patch_list;

// Adds those of a shim, whose `struct hook_words` is at this address.
void patches_add_hooks(patch_list *patches, const struct image *image, uint64_t words);

// A function's own code, with those changes undone. The caller frees `bytes`, which are NULL unless
// the function lies in a module's code.
struct function_code patches_read_function(const patch_list *patches, const struct image *image,
                                           const struct hook_spec *spec);

// Makes or undoes a change. Undoing succeeds if the change is not there.
bool patches_apply(int memory, const struct code_word *change, bool is_undone);
