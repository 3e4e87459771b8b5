// Sets of addresses.
#pragma once

#include "daemon/inspect/space.h"

// Puts them in order, and joins those that touch. The others here need lists in that state.
void ranges_tidy(range_list *ranges);

// Takes the next piece that is in none of `ranges` off the start of `range`. False if there is
// none.
bool ranges_take_outside(const range_list *ranges, struct range *range, struct range *piece);

bool ranges_hold(const range_list *ranges, uint64_t address);
