// A page's first screen. It takes its answers from where the text report does, so the two agree.
#pragma once

#include <stdio.h>

#include "daemon/analysis/select/selection.h"

// A heap's member "answers".
void html_answers_write(FILE *stream, const struct selection *selection,
                        const struct selected_heap *heap);
