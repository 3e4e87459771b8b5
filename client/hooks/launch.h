// Hooks for a program that starts in a session.
#pragma once

// Hooks the allocators that the preloaded shim does not see as it is, and those that the user
// named. Call it from the shim's constructor, once the process has joined.
void launch_hook_allocators(char **environment);
