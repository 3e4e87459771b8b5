// Moves the charge for a stack outwards, to the user's own code. This is a part of call_tree.c.
#pragma once

#include "daemon/analysis/totals/call_tree.h"

// `node` is the innermost frame that is no well-known allocator. Where a stack has no code of the
// user's, its innermost frame of an installed package serves, or else `node`.
struct passage own_code_passage(struct call_tree *tree, uint32_t node, bool has_named_frame);

// A site is known by the passage of its heaviest stack.
void own_code_note(struct call_tree *tree, struct passage passage, double bytes);

// Of a node on the stack of a site.
enum code_owner own_code_owner(const struct call_tree *tree, uint32_t node);
