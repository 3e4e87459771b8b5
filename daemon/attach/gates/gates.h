// Gates: detours from an allocator's functions to the stub. The next thread to come through one at
// a safe point loads the shim.
#pragma once

#include "daemon/attach/gates/patches.h"
#include "daemon/attach/gates/stub.h"

// Plans the trampolines, and fills in the config's gates and unsafe callers. `hooks` has the
// program's other allocators, as some programs never call malloc.
int gates_plan(struct stub *stub, const struct image *image, const patch_list *patches,
               const struct hook_list *hooks, slack_list *slack, struct error *error);

bool gates_install(const struct stub_config *config, int memory);
void gates_remove(const struct stub_config *config, int memory);
