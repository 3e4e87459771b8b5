// A frame's source file says most, since templates and generics are compiled into the user's own
// module. Without one its function's name decides, and then its module.
#include "daemon/analysis/select/libraries.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/analysis/select/function_name.h"
#include "daemon/base/memory.h"
#include "daemon/profile/nameless.h"

struct rule {
    const char *mark;
    enum code_owner owner;
    const char *library; // or NULL for the name of the file or folder that follows the mark
    unsigned skipped;    // folders between the two
};

// The first mark that is anywhere in a path decides.
static const struct rule PATHS[] = {
    {"/site-packages/", CODE_PACKAGE},
    {"/dist-packages/", CODE_PACKAGE},
    {"node_modules/", CODE_PACKAGE},
    {"/.cargo/registry/src/", CODE_PACKAGE, NULL, 1},
    {"/cargo/registry/src/", CODE_PACKAGE, NULL, 1},
    {"/usr/share/cargo/registry/", CODE_PACKAGE},
    {"/pkg/mod/", CODE_PACKAGE, NULL, 2},
    {"/lib/python3", CODE_STANDARD, NULL, 1},
    {"/lib64/python3", CODE_STANDARD, NULL, 1},
    {"<frozen ", CODE_STANDARD},
    {"/include/c++/v1/", CODE_STANDARD, "libc++"},
    {"/c++/", CODE_STANDARD, "libstdc++"},
    {"/libstdc++-v3/", CODE_STANDARD, "libstdc++"},
    {"/library/alloc/src/", CODE_STANDARD, "std"},
    {"/library/core/src/", CODE_STANDARD, "std"},
    {"/library/std/src/", CODE_STANDARD, "std"},
    {"/rust/deps/", CODE_STANDARD, "std"},
    {"-linux-gnu/bits/", CODE_STANDARD, "libc"},
    {"/usr/include/bits/", CODE_STANDARD, "libc"},
    {"/usr/include/", CODE_PACKAGE},
};

// These marks start a shortened name.
static const struct rule NAMES[] = {
    {"std::__1::", CODE_STANDARD, "libc++"}, {"std::", CODE_STANDARD, "std"},
    {"__gnu_cxx::", CODE_STANDARD, "std"},   {"alloc::", CODE_STANDARD, "std"},
    {"core::", CODE_STANDARD, "std"},        {"hashbrown::", CODE_STANDARD, "std"},
    {"<std::", CODE_STANDARD, "std"},        {"<alloc::", CODE_STANDARD, "std"},
    {"<core::", CODE_STANDARD, "std"},       {"<hashbrown::", CODE_STANDARD, "std"},
    {"<T as alloc::", CODE_STANDARD, "std"}, {"<T as core::", CODE_STANDARD, "std"},
};

static const char *const STANDARD_MODULES[] = {
    "libc.so*",       "ld-linux*.so*", "libm.so*",   "libdl.so*",
    "libpthread.so*", "libstdc++.so*", "libc++.so*", "libc++abi.so*",
    "libgcc_s.so*",   "libstd-*.so",   NULL};

// Each of these is the program itself, behind an executable that only starts it.
static const char *const INTERPRETERS[] = {"libpython*", "libruby*", "libperl.so*", "libR.so",
                                           NULL};

// The user's code is what these generate, which a perf map names.
static const char *const JAVA_MODULES[] = {"java", "libjvm.so", "libjli.so", NULL};
static const char *const NODE_MODULES[] = {"node", "nodejs", "libnode.so*", NULL};
static const char *const JAVA_PACKAGES[] = {"java.*", "javax.*",   "jdk.*",
                                            "sun.*",  "com.sun.*", NULL};

static const char *const SYSTEM_FOLDERS[] = {"/lib/*",        "/lib64/*",      "/usr/lib/*",
                                             "/usr/lib64/*",  "/nix/store/*",  "/gnu/store/*",
                                             "*conda*/lib/*", "*mamba*/lib/*", NULL};

static struct code_origin origin_named(enum code_owner owner, const char *name, size_t length)
{
    struct code_origin origin = {owner};

    memcpy(origin.library, name, strnlen(name, MIN(length, sizeof origin.library - 1)));
    return origin;
}

// "serde" of "serde-1.0.1/src/de.rs", "json" of "json/decoder.py".
static size_t package_length(const char *text)
{
    size_t length = 0;

    while (text[length] && !strchr("/.@>", text[length]) &&
           !(text[length] == '-' && isdigit((unsigned char)text[length + 1])))
        length++;
    return length;
}

static bool follow_path(const char *path, struct code_origin *origin)
{
    for (const struct rule *rule = PATHS; rule < PATHS + COUNT_OF(PATHS); rule++) {
        const char *rest = strstr(path, rule->mark);
        if (!rest || (strcmp(rule->mark, "/c++/") == 0 && !strstr(path, "/include/")))
            continue;
        rest += strlen(rule->mark);
        for (unsigned i = 0; i < rule->skipped && strchr(rest, '/'); i++)
            rest = strchr(rest, '/') + 1;
        *origin = rule->library ? origin_named(rule->owner, rule->library, LIBRARY_NAME_SIZE)
                                : origin_named(rule->owner, rest, package_length(rest));
        return true;
    }
    return false;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static struct code_origin judge_named(const char *function, const char *file)
{
    const char *script = strstr(file, "/bin/");

    if (starts_with(function, "Stdlib") || starts_with(function, "Camlinternal"))
        return origin_named(CODE_STANDARD, "Stdlib", LIBRARY_NAME_SIZE);
    if (strcmp(basename(file), "sitecustomize.py") == 0)
        return origin_named(CODE_STANDARD, "site", LIBRARY_NAME_SIZE); // heaptap's is one
    if (script && !strpbrk(script + strlen("/bin/"), "/."))
        return origin_named(CODE_PACKAGE, basename(file), LIBRARY_NAME_SIZE); // as pip installs
    return (struct code_origin){CODE_OWN};
}

// A Java method has its class in its name, and a JavaScript function has a file. All else is the
// runtime's own stubs.
static struct code_origin judge_generated(const char *function, const char *file)
{
    if (starts_with(file, "node:"))
        return origin_named(CODE_STANDARD, "node", LIBRARY_NAME_SIZE);
    if (function_name_is_among(JAVA_PACKAGES, function))
        return origin_named(CODE_STANDARD, "java", LIBRARY_NAME_SIZE);
    if (!file[0] && (!strchr(function, '.') || strpbrk(function, " :[")))
        return origin_named(CODE_STANDARD, "generated code", LIBRARY_NAME_SIZE);
    return (struct code_origin){CODE_OWN};
}

static struct code_origin judge_module(const char *path)
{
    const char *name = basename(path);
    const char *end = strstr(name, ".so");
    struct code_origin origin = {CODE_OWN};

    if (function_name_is_among(JAVA_MODULES, name))
        return origin_named(CODE_PACKAGE, "java", LIBRARY_NAME_SIZE);
    if (function_name_is_among(NODE_MODULES, name))
        return origin_named(CODE_PACKAGE, "node", LIBRARY_NAME_SIZE);
    if (!end || function_name_is_among(INTERPRETERS, name) || follow_path(path, &origin))
        return origin;
    if (function_name_is_among(STANDARD_MODULES, name))
        return origin_named(CODE_STANDARD, name, package_length(name));
    if (function_name_is_among(SYSTEM_FOLDERS, path))
        return origin_named(CODE_PACKAGE, name, package_length(name));
    return origin;
}

struct code_origin library_of_frame(const struct frames *frames, uint32_t frame)
{
    const struct frame *place = &frames->frames.items[frame];
    const struct function *function = frames_function(frames, frame);
    const char *file = profile_text(frames->profile, place->file);
    const char *module = profile_text(frames->profile, place->module);
    struct code_origin origin = judge_module(module);

    if (place->kind == FRAME_LABEL || function_name_is_start_up(function->name) ||
        (!place->module && !place->file && function->name[0] == '['))
        return (struct code_origin){CODE_NONE};
    if (origin.owner != CODE_OWN || follow_path(file, &origin))
        return origin;
    if (strcmp(module, GENERATED_MODULE) == 0)
        return judge_generated(function->name, file);
    if (place->kind == FRAME_NAMED)
        return judge_named(function->name, file);

    for (const struct rule *rule = NAMES; !place->file && rule < NAMES + COUNT_OF(NAMES); rule++)
        if (starts_with(function->short_name, rule->mark))
            return origin_named(rule->owner, rule->library, LIBRARY_NAME_SIZE);
    return origin;
}
