// Draws the view on the screen. On a small one, the least needed lines and columns give way.
#pragma once

#include "daemon/top/view.h"

// It scrolls the view to its cursor.
void layout_draw(struct view *view);
