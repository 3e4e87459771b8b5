// What the keys do to the view.
#pragma once

#include "daemon/top/view.h"

// Acts on the keys that are waiting. Returns false if one of them quits.
bool keys_handle(struct view *view);
