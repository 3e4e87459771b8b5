// The parts of the text report that have files of their own.
#pragma once

#include "daemon/report/text/terminal.h"

// Leak suspects and churn (trends.c).
void text_write_trends(const struct terminal *terminal, const struct selected_heap *heap);

// The call tree, from the outermost calls in (tree.c).
void text_write_tree(const struct terminal *terminal, const struct selected_heap *heap);
