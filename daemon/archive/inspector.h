// Takes the accounts of resident memory that a job asks for.
#pragma once

#include "daemon/archive/job.h"
#include "daemon/process/rights.h"

// Of a process that `owner` may not read, it takes only the totals that /proc shows to everyone.
void inspector_run(struct job *job, const struct rights *owner);
