// A nameless frame matters if it hides the program's own code. One in a system library does not
// when a caller in the program has a name, and none does under a frame of an interpreter.
#include "daemon/analysis/verdicts/missing_names.h"

#include <string.h>

#include "daemon/analysis/select/function_name.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/profile/nameless.h"

enum { LEAST_PERCENT = 20 };

static const struct distribution {
    const char *id;
    const char *install;
    const char *server; // has the files of that distribution alone, not of those like it
} DISTRIBUTIONS[] = {
    {"debian", "install its -dbgsym package", "debuginfod.debian.net"},
    {"ubuntu", "install its -dbgsym package", "debuginfod.ubuntu.com"},
    {"fedora", "run 'dnf debuginfo-install' for its package", "debuginfod.fedoraproject.org"},
    {"centos", "run 'dnf debuginfo-install' for its package", "debuginfod.centos.org"},
    {"rhel", "run 'dnf debuginfo-install' for its package"},
    {"arch", "install its -debug package", "debuginfod.archlinux.org"},
    {"opensuse-tumbleweed", "install its -debuginfo package", "debuginfod.opensuse.org"},
    {"suse", "install its -debuginfo package"},
};

enum origin { ORIGIN_PROGRAM, ORIGIN_SYSTEM, ORIGIN_C_RUNTIME, ORIGIN_GENERATED };

// What a stack's frames say, from the outermost to one node.
struct verdict {
    uint32_t module; // that lacks names, if `lacks_names`
    bool lacks_names;
    bool has_own_name;
    bool is_interpreted;
};

typedef ARRAY(uint32_t) location_list;

static enum origin origin_of(const struct profile *profile, uint32_t module)
{
    static const char *const runtime[] = {
        "libc.so*", "ld-linux*", "libm.so*", "libgcc_s.so*", "libstdc++.so*", "libc++*.so*", NULL,
    };
    const char *path = profile_text(profile, profile->modules.items[module].path);

    if (module == 0 || strcmp(path, GENERATED_MODULE) == 0)
        return ORIGIN_GENERATED;
    if (function_name_is_among(runtime, basename(path)))
        return ORIGIN_C_RUNTIME;
    return nameless_is_system_file(path) ? ORIGIN_SYSTEM : ORIGIN_PROGRAM;
}

static struct verdict add_frame(struct verdict verdict, const struct profile *profile,
                                const struct profile_location *location, const uint8_t *origins)
{
    enum origin origin = origins[location->module];
    bool has_file = location->line_count && profile->lines.items[location->first_line].file;
    bool is_under_generated = verdict.lacks_names && origins[verdict.module] == ORIGIN_GENERATED;

    if (origin == ORIGIN_GENERATED && location->line_count)
        return location->module || has_file ? (struct verdict){.is_interpreted = true} : verdict;
    if (verdict.is_interpreted || origin == ORIGIN_C_RUNTIME || is_under_generated)
        return verdict;
    if (location->line_count)
        return has_file || origin == ORIGIN_PROGRAM ? (struct verdict){.has_own_name = true}
                                                    : verdict;
    if (origin == ORIGIN_SYSTEM && (verdict.has_own_name || verdict.lacks_names))
        return verdict;
    return (struct verdict){location->module, true, verdict.has_own_name};
}

static struct verdict judge_stack(const struct profile *profile, uint32_t node,
                                  const uint8_t *origins, location_list *path)
{
    struct verdict verdict = {0};

    for (; node; node = profile->nodes.items[node].parent)
        *array_push(path) = profile->nodes.items[node].location;
    while (path->count)
        verdict = add_frame(verdict, profile, &profile->locations.items[path->items[--path->count]],
                            origins);
    return verdict;
}

// Sets each module's origin, and returns whether any frame could hide the program's code.
static bool find_origins(const struct profile *profile, uint8_t *origins)
{
    for (uint32_t module = 0; module < profile->modules.count; module++)
        origins[module] = (uint8_t)origin_of(profile, module);
    array_for_each (location, &profile->locations)
        if (!location->line_count && origins[location->module] != ORIGIN_C_RUNTIME)
            return true;
    return false;
}

// Returns the amount in stacks that lack names, and sets the module that lacks the most.
static double sum_nameless(const struct selection *selection, const struct selected_heap *heap,
                           uint32_t *worst)
{
    const struct profile *profile = selection->profile;
    uint8_t *origins = memory_zeroed(profile->modules.count, sizeof *origins);
    bool has_nameless = find_origins(profile, origins);
    location_list path = {0};
    double *amounts = memory_zeroed(profile->modules.count, sizeof *amounts);
    double sum = 0;

    for (size_t part = 0; has_nameless && part < selection_summed_parts(heap, heap->metric);
         part++) {
        array_for_each (site, &heap->parts.items[part].sites) {
            struct verdict verdict =
                judge_stack(profile, profile->sites.items[*site].node, origins, &path);
            if (!verdict.lacks_names)
                continue;

            double amount =
                selection_amount(selection, selection_tally(selection, *site, heap->metric));
            sum += amount;
            amounts[verdict.module] += amount;
            if (amounts[verdict.module] > amounts[*worst])
                *worst = verdict.module;
        }
    }
    free(amounts);
    free(origins);
    array_free(&path);
    return sum;
}

// `ids` are words, the nearest first.
static char *advise_for_system(const char *ids)
{
    for (const char *id = ids; *id; id += strspn(id, " ")) {
        size_t length = strcspn(id, " ");
        for (size_t i = 0; i < COUNT_OF(DISTRIBUTIONS); i++) {
            const struct distribution *known = &DISTRIBUTIONS[i];
            if (strlen(known->id) != length || strncmp(id, known->id, length) != 0)
                continue;

            char *advice = memory_format("%s and run 'heaptap symbolize'", known->install);
            if (id == ids && known->server)
                phrase_add(&advice, ", or ",
                           "run 'DEBUGINFOD_URLS=https://%s heaptap symbolize --debuginfod'",
                           known->server);
            return advice;
        }
        id += length;
    }
    return memory_copy_text("install its debug package and run 'heaptap symbolize'");
}

static const char *advise_for_generated(const struct profile *profile)
{
    static const char *const node[] = {"node", "nodejs", "libnode.so*", NULL};

    array_for_each (module, &profile->modules) {
        const char *name = basename(profile_text(profile, module->path));
        if (strcmp(name, "libjvm.so") == 0)
            return "give java -XX:+PreserveFramePointer, and run 'jcmd PID Compiler.perfmap' "
                   "before the recording ends";
        if (function_name_is_among(node, name))
            return "give node --perf-basic-prof --interpreted-frames-native-stack";
    }
    return "have its runtime write /tmp/perf-PID.map, as it would for perf";
}

static char *advise(const struct profile *profile, uint32_t index)
{
    const struct profile_module *module = &profile->modules.items[index];
    enum origin origin = origin_of(profile, index);

    if (origin == ORIGIN_GENERATED)
        return memory_copy_text(advise_for_generated(profile));
    if (!module->build_id)
        return memory_copy_text("build it with -g, do not strip it, and record again");
    if (origin == ORIGIN_SYSTEM)
        return advise_for_system(profile_text(profile, module->distribution));
    return memory_copy_text("build it with -g and do not strip it, or give its debug file's folder "
                            "to 'heaptap symbolize --debug-dir'");
}

notice_list missing_names_notices(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    notice_list notices = {0};
    uint32_t module = 0;

    if (selection->heaps.count == 0)
        return notices;
    const struct selected_heap *heap = &selection->heaps.items[0];
    double percent = percent_of(sum_nameless(selection, heap, &module),
                                selection_amount(selection, &heap->totals[heap->metric]));

    // In another tool's profile, an address with no module need not be generated code, and a
    // module with no build id may only have been absent.
    if (percent < LEAST_PERCENT ||
        (!profile->modules.items[module].build_id && profile->lacks & LACKS_VARIANCE))
        return notices;

    const char *path = profile_text(profile, profile->modules.items[module].path);
    char *advice = advise(profile, module);
    notices_add(&notices, false,
                memory_format("frames in %s have no names; %s",
                              origin_of(profile, module) == ORIGIN_GENERATED ? "generated code"
                                                                             : basename(path),
                              advice));
    free(advice);
    return notices;
}
