// Takes the accounts of resident memory that a job asks for.
#pragma once

#include <sys/types.h>

#include "daemon/archive/job.h"

// It reads only processes that are open to `user`.
void inspector_run(struct job *job, uid_t user);
