#include "daemon/analysis/select/filter.h"

#include <errno.h>
#include <regex.h>
#include <string.h>

#include "common/text.h"
#include "daemon/analysis/select/display_frames.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

enum { HIDDEN = 1 << FILTER_HIDE, JUDGED = 1 << FILTER_COUNT };

static const char *const OPTION_NAMES[FILTER_COUNT] = {"focus", "ignore", "hide"};

struct pattern {
    regex_t regex;
    enum stack_filter filter;
};

struct matcher {
    const struct profile *profile;
    ARRAY(struct pattern) patterns;
    uint8_t *of_string; // its matches, once JUDGED is set
};

static int compile(struct matcher *matcher, const struct query *query, struct error *error)
{
    for (enum stack_filter filter = 0; filter < FILTER_COUNT; filter++) {
        array_for_each (text, &query->patterns[filter]) {
            struct pattern pattern = {.filter = filter};
            char reason[128];

            int code = regcomp(&pattern.regex, *text, REG_EXTENDED | REG_NOSUB);
            if (code != 0) {
                regerror(code, &pattern.regex, reason, sizeof reason);
                return error_set(error, EINVAL,
                                 "--%s '%s' is not a regular expression: %s; put \\ before a "
                                 "character that stands for itself",
                                 OPTION_NAMES[filter], *text, reason);
            }
            *array_push(&matcher->patterns) = pattern;
        }
    }
    return 0;
}

static unsigned match_text(const struct matcher *matcher, const char *text)
{
    unsigned matches = 0;

    array_for_each (pattern, &matcher->patterns)
        if (*text && regexec(&pattern->regex, text, 0, NULL, 0) == 0)
            matches |= 1U << pattern->filter;
    return matches;
}

static unsigned match_string(const struct matcher *matcher, uint32_t string)
{
    if (!matcher->of_string[string])
        matcher->of_string[string] =
            (uint8_t)(JUDGED | match_text(matcher, profile_text(matcher->profile, string)));
    return matcher->of_string[string] & ~(unsigned)JUDGED;
}

// A function may match by its full name or by the shorter one that reports show.
static unsigned match_frame(const struct matcher *matcher, const struct frames *frames,
                            uint32_t index)
{
    const struct frame *frame = &frames->frames.items[index];
    const struct function *function = frames_function(frames, index);

    return match_text(matcher, function->name) | match_text(matcher, function->short_name) |
           match_string(matcher, frame->file) | match_string(matcher, frame->module);
}

// Returns the matches of any of a location's frames, but HIDDEN only if it holds for all of them.
// In the view, if there is one, the location keeps the lines that are not hidden.
static unsigned match_location(const struct matcher *matcher, struct frames *frames,
                               struct profile *view, uint32_t index)
{
    const struct profile *profile = matcher->profile;
    const struct profile_location *location = &profile->locations.items[index];
    uint32_t first_line = view ? (uint32_t)view->lines.count : 0;
    uint32_t count;
    const uint32_t *list = frames_of_location(frames, index, &count);
    unsigned any = 0;
    unsigned all = HIDDEN;

    for (uint32_t line = 0; line < count; line++) {
        unsigned matches = match_frame(matcher, frames, list[count - 1 - line]);
        any |= matches;
        all &= matches;
        if (view && location->line_count && !(matches & HIDDEN))
            *array_push(&view->lines) = profile->lines.items[location->first_line + line];
    }
    if (view) {
        struct profile_location *shown = array_push(&view->locations);
        *shown = *location;
        shown->first_line = first_line;
        shown->line_count = (uint32_t)view->lines.count - first_line;
    }
    return (any & ~(unsigned)HIDDEN) | all;
}

static struct profile *begin_view(const struct profile *profile)
{
    struct profile *view = memory_zeroed(1, sizeof *view);

    *view = *profile;
    memset(&view->strings, 0, sizeof view->strings);
    memset(&view->lines, 0, sizeof view->lines);
    memset(&view->locations, 0, sizeof view->locations);
    memset(&view->nodes, 0, sizeof view->nodes);
    array_for_each (text, &profile->strings)
        *array_push(&view->strings) = *text;
    return view;
}

// A hidden node becomes a copy of its caller's, so that the sites need not change. A stack with no
// frame left keeps its bytes, under a label.
static void finish_view(struct profile *view, const struct profile *profile,
                        const uint8_t *of_location)
{
    uint32_t label = (uint32_t)view->locations.count;

    *array_push(&view->locations) =
        (struct profile_location){.first_line = (uint32_t)view->lines.count, .line_count = 1};
    array_push(&view->lines)->function = (uint32_t)view->strings.count;
    *array_push(&view->strings) = "[hidden]";

    struct profile_node *nodes = array_extend(&view->nodes, profile->nodes.count);
    for (size_t i = 1; i < profile->nodes.count; i++) {
        struct profile_node node = profile->nodes.items[i];
        if (node.parent && nodes[node.parent].location == label)
            node.parent = 0;
        if (of_location[node.location] & HIDDEN)
            node = node.parent ? nodes[node.parent] : (struct profile_node){0, label};
        nodes[i] = node;
    }
}

static void match_stacks(struct filter *filter, const struct matcher *matcher)
{
    const struct profile *profile = filter->profile;
    uint8_t *of_location = memory_zeroed(profile->locations.count + 1, 1);
    struct frames frames;

    if (filter->query->patterns[FILTER_HIDE].count)
        filter->view = begin_view(profile);

    frames_init(&frames, profile, NULL);
    for (uint32_t i = 0; i < profile->locations.count; i++)
        of_location[i] = (uint8_t)match_location(matcher, &frames, filter->view, i);
    frames_free(&frames);

    filter->stack_matches = memory_zeroed(profile->nodes.count, 1);
    for (size_t i = 1; i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        filter->stack_matches[i] =
            filter->stack_matches[node->parent] | of_location[node->location];
    }

    if (filter->view)
        finish_view(filter->view, profile, of_location);
    free(of_location);
}

int filter_make(struct filter *filter, const struct profile *profile, const struct query *query,
                struct error *error)
{
    struct matcher matcher = {profile};

    *filter = (struct filter){profile, query};
    int result = compile(&matcher, query, error);
    if (result == 0 && matcher.patterns.count) {
        matcher.of_string = memory_zeroed(profile->strings.count, 1);
        match_stacks(filter, &matcher);
        free(matcher.of_string);
    }

    array_for_each (pattern, &matcher.patterns)
        regfree(&pattern->regex);
    array_free(&matcher.patterns);
    return result;
}

void filter_free(struct filter *filter)
{
    if (filter->view) {
        array_free(&filter->view->strings);
        array_free(&filter->view->lines);
        array_free(&filter->view->locations);
        array_free(&filter->view->nodes);
    }
    free(filter->view);
    free(filter->stack_matches);
    *filter = (struct filter){0};
}

bool filter_globs_allow(const glob_list *globs, const char *name)
{
    array_for_each (glob, globs)
        if (text_matches(*glob, name))
            return true;
    return globs->count == 0;
}

bool filter_keeps(const struct filter *filter, const struct profile_site *site)
{
    const struct query *query = filter->query;
    unsigned matches = filter->stack_matches ? filter->stack_matches[site->node] : 0;

    if (query->patterns[FILTER_FOCUS].count && !(matches & (1U << FILTER_FOCUS)))
        return false;
    return !(matches & (1U << FILTER_IGNORE)) &&
           filter_globs_allow(&query->threads, profile_text(filter->profile, site->thread)) &&
           filter_globs_allow(&query->tags, profile_text(filter->profile, site->tag));
}

char *filter_describe(const struct query *query)
{
    char *text = memory_copy_text("");

    array_for_each (glob, &query->excluded_processes)
        phrase_add(&text, " ", "--exclude-process '%s'", *glob);
    array_for_each (glob, &query->threads)
        phrase_add(&text, " ", "--thread '%s'", *glob);
    array_for_each (glob, &query->tags)
        phrase_add(&text, " ", "--tag '%s'", *glob);
    for (enum stack_filter filter = 0; filter < FILTER_COUNT; filter++)
        array_for_each (pattern, &query->patterns[filter])
            phrase_add(&text, " ", "--%s '%s'", OPTION_NAMES[filter], *pattern);
    return text;
}

bool filter_excludes_name(const struct query *query, const char *name)
{
    return query->excluded_processes.count && filter_globs_allow(&query->excluded_processes, name);
}

bool filter_wants_process(const struct query *query, const struct profile *profile,
                          const struct profile_process *process)
{
    bool has_pid = query->pids.count == 0;

    if (query->highest_of)
        return process == query->highest_of;
    array_for_each (pid, &query->pids)
        has_pid |= *pid == process->pid;
    return has_pid && !filter_excludes_name(query, profile_text(profile, process->name));
}
