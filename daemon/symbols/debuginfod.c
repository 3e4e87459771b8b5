#include "daemon/symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"

#define LIBRARY "libdebuginfod.so.1"

struct debuginfod {
    void *client;
    int (*find)(void *client, const char *build_id, int zero_for_hex, char **path);
    void (*end)(void *client);
    int failure;
    bool has_timed_out;
};

// Left to itself the library waits 90 s three times over, and lets a slow download go on for ever.
static void set_default_limits(void)
{
    setenv("DEBUGINFOD_TIMEOUT", "30", false);
    setenv("DEBUGINFOD_MAXTIME", "300", false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
}

int debuginfod_open(struct debuginfod **servers, struct error *error)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[strspn(urls, " ")])
        return error_set(error, EINVAL,
                         "--debuginfod has no server to ask: DEBUGINFOD_URLS is empty; set it to "
                         "your distribution's server, or your own");

    // It stays loaded: the TLS libraries that it brings in are not made to be unloaded.
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, ELIBACC,
                         "--debuginfod cannot load its library: %s; install libdebuginfod1",
                         dlerror());

    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    struct debuginfod opened = {
        .find = dlsym(library, "debuginfod_find_debuginfo"),
        .end = dlsym(library, "debuginfod_end"),
    };
    set_default_limits();
    opened.client = begin && opened.find && opened.end ? begin() : NULL;
    if (!opened.client)
        return error_set(error, ELIBBAD,
                         "--debuginfod cannot start " LIBRARY "; reinstall libdebuginfod1");

    *servers = memory_zeroed(1, sizeof **servers);
    **servers = opened;
    return 0;
}

void debuginfod_close(struct debuginfod *servers)
{
    if (servers)
        servers->end(servers->client);
    free(servers);
}

char *debuginfod_fetch(struct debuginfod *servers, const char *build_id)
{
    // The id comes from the profile, and becomes part of a URL and of a path.
    if (!build_id[0] || build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;

    // Otherwise each module would wait out the limit again.
    char *path = NULL;
    int fd = servers->has_timed_out ? -ETIME : servers->find(servers->client, build_id, 0, &path);
    if (fd >= 0) {
        close(fd);
        return path;
    }

    servers->has_timed_out = fd == -ETIME;
    if (fd != -ENOENT)
        servers->failure = servers->has_timed_out ? -ETIMEDOUT : fd;
    return NULL;
}

int debuginfod_take_failure(struct debuginfod *servers)
{
    int failure = servers->failure;

    servers->failure = 0;
    return failure;
}
