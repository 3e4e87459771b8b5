// The account of resident memory as the rows of a table: each part, and then its owners.
#pragma once

#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/units.h"

struct resident_row {
    double bytes;
    struct units_text uncertainty;
    const char *part; // its key
    char *name;
    bool is_owner;
};

// A zeroed one is empty.
struct resident_table {
    double total;
    char *description; // which account it is, or why there is none
    char *largest;     // its largest parts with their shares; NULL if there is no account
    ARRAY(struct resident_row) rows;
    notice_list notices;
    ARRAY(char *) advice;
};

void resident_table_make(struct resident_table *table, const struct profile *profile,
                         bool keeps_all_frames);
void resident_table_free(struct resident_table *table);
