// The parts of a profile's page that have files of their own.
#pragma once

#include "daemon/report/html/document.h"

// A heap's member "answers", which is the page's first screen (answers.c).
void html_put_answers(struct json_writer *json, const struct selection *selection,
                      const struct selected_heap *heap);

// The members "sites", "moments" and "findings", and the tables that they refer to (sites.c).
void html_put_sites(struct json_writer *json, const struct selection *selection);
