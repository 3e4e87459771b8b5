#include "daemon/attach/python.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/attach.h"
#include "daemon/base/memory.h"

#define WAY_OUT "; leave out --python to profile its malloc alone"

enum { OLDEST_MINOR = 10 };

static bool is_interpreter(const struct image *image, const struct image_module *module)
{
    return module && image_address(image, module, "Py_GetVersion");
}

// The first in the global scope, which is the one that the adapter would be linked to.
static const struct image_module *find_interpreter(const struct image *image)
{
    struct { // as glibc's _rtld_global begins
        uint64_t first_map, map_count, global_scope;
    } name_space = {0};
    struct {
        uint64_t maps;
        uint32_t count;
    } scope = {0};

    image_read(image, image_address(image, image->loader, "_rtld_global"), &name_space,
               sizeof name_space);
    image_read(image, name_space.global_scope, &scope, sizeof scope);
    for (size_t i = 0; i < scope.count && i < image->modules.count; i++) {
        uint64_t address = 0;
        struct link_map map = {0};
        image_read(image, scope.maps + i * sizeof address, &address, sizeof address);
        image_read(image, address, &map, sizeof map);

        const struct image_module *module = image_module_at(image, (uint64_t)map.l_ld);
        if (is_interpreter(image, module))
            return module;
    }
    return NULL;
}

static int explain_absence(const struct image *image, struct error *error)
{
    array_for_each (module, &image->modules)
        if (is_interpreter(image, module))
            return error_set(error, ENOTSUP,
                             "it loaded Python without RTLD_GLOBAL, so the adapter cannot be "
                             "linked to it" WAY_OUT);
    return error_set(error, ENOENT, "it has no CPython, or one that exports no symbols" WAY_OUT);
}

// The copy that an earlier session loaded came from a memfd.
static bool has_imported_adapter(const struct image *image)
{
    array_for_each (module, &image->modules)
        if (image_find_note(image->memory, module->bias, module->segments.items,
                            module->segments.count, NOTE_ADAPTER) &&
            image_address(image, module, "PyInit__native") &&
            strncmp(module->first_mapping->name, "/memfd:", strlen("/memfd:")) != 0)
            return true;
    return false;
}

// 0 if it is too old. Py_Version came with 3.11, and Py_NewRef with 3.10.
static unsigned minor_version(const struct image *image, const struct image_module *python)
{
    uint32_t version;

    if (image_read(image, image_address(image, python, "Py_Version"), &version, sizeof version))
        return version >> 16 & 0xff;
    return image_address(image, python, "Py_NewRef") ? OLDEST_MINOR : 0;
}

int python_find_module(const struct image *image, const char *folder, char **path,
                       struct error *error)
{
    const struct image_module *python = find_interpreter(image);

    *path = NULL;
    if (has_imported_adapter(image))
        return 0;
    if (!python)
        return explain_absence(image, error);

    unsigned minor = minor_version(image, python);
    if (!minor)
        return error_set(error, ENOTSUP, "its Python is older than 3.%d" WAY_OUT, OLDEST_MINOR);
    if (image_address(image, python, "_Py_MergeZeroLocalRefcount"))
        return error_set(error, ENOTSUP, "its Python is a free-threaded build" WAY_OUT);
    if (image_address(image, python, "_Py_NegativeRefcount"))
        return error_set(error, ENOTSUP, "its Python is a debug build" WAY_OUT);

    *path = memory_format("%s/heaptap/_native.cpython-3%u-x86_64-linux-gnu.so", folder, minor);
    if (access(*path, F_OK) == 0)
        return 0;
    free(*path);
    *path = NULL;
    return error_set(error, ENOPKG,
                     "heaptap has no build for its Python 3.%u; build heaptap with "
                     "-Dpython_interpreters=PATH, naming a python3.%u that has its headers",
                     minor, minor);
}
