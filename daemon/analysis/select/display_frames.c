#include "daemon/analysis/select/display_frames.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "daemon/analysis/select/function_name.h"
#include "daemon/base/memory.h"
#include "daemon/profile/nameless.h"

// CPython, the extensions of its standard library, and numpy's core.
static bool is_runtime(const char *path)
{
    static const char *const globs[] = {"python3*", "libpython3*", "_multiarray_umath*", NULL};

    return function_name_is_among(globs, basename(path)) || strstr(path, "/lib-dynload/");
}

void frames_init(struct frames *frames, const struct profile *profile, const glob_list *wrappers)
{
    *frames = (struct frames){.profile = profile, .wrappers = wrappers};
    frames->list_of_location = memory_zeroed(profile->locations.count + 1, sizeof(uint32_t));
    array_push(&frames->lists);

    frames->is_runtime = memory_zeroed(profile->modules.count + 1, sizeof(bool));
    for (size_t i = 0; i < profile->modules.count; i++)
        frames->is_runtime[i] = is_runtime(profile_text(profile, profile->modules.items[i].path));
}

void frames_free(struct frames *frames)
{
    array_for_each (function, &frames->functions) {
        free(function->name);
        free(function->short_name);
    }
    array_free(&frames->functions);
    array_free(&frames->frames);
    array_free(&frames->lists);
    table_free(&frames->function_index);
    table_free(&frames->frame_index);
    free(frames->list_of_location);
    free(frames->is_runtime);
}

static bool is_among(const glob_list *globs, const struct function *function)
{
    array_for_each (glob, globs)
        if (text_matches(*glob, function->name) || text_matches(*glob, function->short_name))
            return true;
    return false;
}

static uint32_t add_function(struct frames *frames, const char *name, bool is_demangled)
{
    uint64_t hash = hash_bytes(name, strlen(name));
    table_for_each_match (match, &frames->function_index, hash)
        if (strcmp(frames->functions.items[match.index].name, name) == 0)
            return match.index;

    uint32_t index = (uint32_t)frames->functions.count;
    struct function *function = array_push(&frames->functions);
    function->name = memory_copy_text(name);
    function->short_name = is_demangled ? function_name_shorten(name) : memory_copy_text(name);
    function->is_wrapper = frames->wrappers && is_among(frames->wrappers, function);
    table_add(&frames->function_index, hash, index);
    return index;
}

const char *display_label(const char *text)
{
    return text[0] == '/' && *basename(text) ? basename(text) : text;
}

static uint32_t add_label(struct frames *frames, const char *text)
{
    uint32_t index = add_function(frames, text, false);
    struct function *function = &frames->functions.items[index];

    free(function->short_name);
    function->short_name = memory_copy_text(display_label(text));
    return index;
}

static uint32_t add_frame(struct frames *frames, struct frame frame)
{
    uint64_t hash = hash_bytes(&frame, sizeof frame);
    table_for_each_match (match, &frames->frame_index, hash)
        if (memcmp(&frames->frames.items[match.index], &frame, sizeof frame) == 0)
            return match.index;

    uint32_t index = (uint32_t)frames->frames.count;
    *array_push(&frames->frames) = frame;
    table_add(&frames->frame_index, hash, index);
    return index;
}

static uint32_t function_of(struct frames *frames, const struct profile_location *location,
                            const struct profile_line *line)
{
    const struct profile *profile = frames->profile;

    if (location->is_label)
        return add_label(frames, profile_text(profile, line->function));
    if (line->function) {
        const char *name = profile_text(profile, line->function);
        const char *symbol = profile_text(profile, line->system_name);
        return add_function(frames, name, strstr(name, "::") || strncmp(symbol, "_Z", 2) == 0);
    }

    const char *module =
        basename(profile_text(profile, profile->modules.items[location->module].path));
    char *name =
        memory_format("%s+0x%" PRIx64, *module ? module : "[unknown]", nameless_address(location));
    uint32_t function = add_function(frames, name, false);
    free(name);
    return function;
}

static enum frame_kind kind_of(const struct frames *frames, const struct profile_location *location)
{
    if (location->is_label)
        return FRAME_LABEL;
    if (frames->is_runtime[location->module])
        return FRAME_RUNTIME;
    bool has_file = location->line_count && frames->profile->lines.items[location->first_line].file;
    return !location->module && !location->address && has_file ? FRAME_NAMED : FRAME_NATIVE;
}

static uint32_t list_frames(struct frames *frames, const struct profile_location *location)
{
    static const struct profile_line nameless;
    const struct profile *profile = frames->profile;
    const struct profile_line *lines =
        location->line_count ? &profile->lines.items[location->first_line] : &nameless;
    uint32_t count = location->line_count ? location->line_count : 1;
    uint32_t start = (uint32_t)frames->lists.count;

    *array_push(&frames->lists) = count;
    for (uint32_t i = count; i-- > 0;) {
        struct frame frame = {
            .function = function_of(frames, location, &lines[i]),
            .module = profile->modules.items[location->module].path,
            .file = lines[i].file,
            .line = lines[i].line,
            .is_inlined = i + 1 < count,
            .kind = kind_of(frames, location),
        };
        *array_push(&frames->lists) = add_frame(frames, frame);
    }
    return start;
}

void frames_list_location(struct frames *frames, uint32_t location)
{
    frames->list_of_location[location] =
        list_frames(frames, &frames->profile->locations.items[location]);
}

uint32_t frames_label(struct frames *frames, const char *text)
{
    return add_frame(frames, (struct frame){add_function(frames, text, false)});
}

bool frames_is_allocator(struct frames *frames, uint32_t frame, bool has_named_frame)
{
    struct function *function = &frames->functions.items[frames->frames.items[frame].function];

    if (frames_kind(frames, frame) == FRAME_LABEL)
        return false;
    if (has_named_frame && frames_kind(frames, frame) == FRAME_RUNTIME)
        return true;

    // Few functions are ever innermost, so most are spared the patterns.
    if (!function->is_allocator_known) {
        function->is_allocator = function_name_is_allocator(function->short_name);
        function->is_allocator_known = true;
    }
    return function->is_allocator;
}
