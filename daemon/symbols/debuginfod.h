// Downloads debug files from the servers in DEBUGINFOD_URLS. libdebuginfod is loaded only here, so
// heaptap runs without it, and nothing that has not called debuginfod_open() can reach a server.
#pragma once

#include "daemon/base/error.h"

struct debuginfod;

// Sets the library's time limits in the environment, so call it before starting threads.
int debuginfod_open(struct debuginfod **servers, struct error *error);
void debuginfod_close(struct debuginfod *servers);

// The path of the download in the library's cache, or NULL. The caller frees it, and must check
// that the file is the one asked for.
char *debuginfod_fetch(struct debuginfod *servers, const char *build_id);

// Returns 0, or the negative errno of a fetch that failed since the last call. It is no failure
// that the servers lack a file.
int debuginfod_take_failure(struct debuginfod *servers);
