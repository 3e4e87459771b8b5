// Gets the marker past long chains of pointers that jump about the heap, each link of which would
// cost it a system call.
//
// One pass over the heap, in the order of addresses, notes for each unseen block one block that
// points to it. Chains of those notes are then followed in our own memory.
#pragma once

#include "daemon/leaks/block_map.h"

// Makes pending some of the unseen blocks that pending ones lead to, and gives them their roots. It
// takes two more bytes for each cell meanwhile. Of a block's pointers it prefers the first ones, or
// the last: a doubly linked list can be followed only one way.
void shortcuts_take(struct space *space, struct block_map *map, bool prefers_last);
