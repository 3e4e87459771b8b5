// How every report words an account of resident memory. See wording.h.
#pragma once

#include "daemon/analysis/verdicts/resident.h"
#include "daemon/base/units.h"

// "at its highest, at 5.00 s" or "at 3.00 s (warm)". It may be empty.
char *wording_resident_moment(const struct selection *selection);

// "RSS", or "PSS" for a sum in which shared pages count once.
const char *wording_resident_measure(const struct selection *selection);

// "RSS of shop (pid 100) at its highest, at 5.00 s". The second adds " · 3.00 MiB more in swap".
char *wording_account(const struct selection *selection);
char *wording_resident(const struct selection *selection);

// What goes before an owner's name: "pinned by ", "likely pinned by " or nothing.
const char *wording_owner_role(const struct resident_summary *summary, enum resident_part part,
                               const struct resident_owner *owner);

// An owner's label or heap, with a path cut to its file's name. It may be empty.
char *wording_owner_label(const struct resident_owner *owner);

// "pinned by keep shop.c:7 ← main", for a line that has no styles.
char *wording_owner(const struct resident_summary *summary, enum resident_part part,
                    const struct resident_owner *owner, size_t callers);

// The 95% interval of an owner's bytes, "exact", or "ranked".
struct units_text wording_owner_uncertainty(const struct resident_summary *summary,
                                            enum resident_part part,
                                            const struct resident_owner *owner);

// A clause with no full stop.
char *wording_advice(const struct resident_summary *summary, const struct advice *advice);
