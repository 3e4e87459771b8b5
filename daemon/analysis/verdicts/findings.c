#include "daemon/analysis/verdicts/findings.h"

#include <string.h>

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/select/function_name.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

enum { MOST_SHOWN = 10, MOST_FRAMES = 6 };

struct distinct {
    const struct profile_finding *finding;
    size_t count;
    bool vary; // in their numbers or their processes
};

// A frame that was given with no function is named after its file.
static void add_frame(char **text, const char *name, const char *file, uint32_t line)
{
    phrase_add(text, " ← ", "%s", name);
    if (line && strcmp(name, file) == 0)
        phrase_add(text, "", ":%u", line);
    else if (line)
        phrase_add(text, "", " (%s:%u)", file, line);
}

// "release (pool.c:31) ← main (app.c:12)". The caller frees it.
static char *describe_stack(struct frames *frames, uint32_t node)
{
    const struct profile *profile = frames->profile;
    char *text = memory_copy_text("");
    size_t depth = 0;

    for (; node && depth < MOST_FRAMES; node = profile->nodes.items[node].parent) {
        uint32_t count;
        const uint32_t *list =
            frames_of_location(frames, profile->nodes.items[node].location, &count);

        for (; count > 0 && depth < MOST_FRAMES; depth++) {
            const struct frame *frame = &frames->frames.items[list[--count]];
            const char *name = frames_function(frames, list[count])->short_name;
            const char *file = basename(profile_text(profile, frame->file));
            if (depth > 0 && function_name_is_start_up(name))
                return text;
            add_frame(&text, name, file, frame->line);
        }
    }
    return text;
}

static void add_finding(notice_list *notices, struct frames *frames,
                        const struct selected_heap *heap, const struct distinct *distinct)
{
    const struct profile *profile = frames->profile;
    const struct profile_finding *finding = distinct->finding;
    uint32_t process = profile->heaps.items[finding->heap].process;
    char *text = memory_copy_text(profile_text(profile, finding->text));
    char *call = describe_stack(frames, finding->node);
    char *earlier_call = describe_stack(frames, finding->other_node);

    if (distinct->count > 1 && !distinct->vary)
        phrase_add(&text, ", ", "%zu times", distinct->count);
    if (heap->parts.count > 1)
        phrase_add(&text, ", ", "in pid %u", profile->processes.items[process].pid);
    if (distinct->vary)
        phrase_add(&text, ", ", "and %zu more like it", distinct->count - 1);
    if (finding->node)
        phrase_add(&text, FINDING_CALL, "%s", call);
    if (finding->other_node)
        phrase_add(&text, FINDING_EARLIER_CALL, "%s", earlier_call);
    free(call);
    free(earlier_call);
    *array_push(notices) = (struct notice){.text = text, .is_finding = true};
}

// The length of an id or a size at the start of the text, as "0x1f0" or "64 bytes"; or 0.
static size_t figure_length(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    if (strncmp(text, "0x", 2) == 0)
        return 2 + strspn(text + 2, "0123456789abcdef");
    if (digits == 0 || strncmp(text + digits, " byte", strlen(" byte")) != 0)
        return 0;
    digits += strlen(" byte");
    return digits + (text[digits] == 's');
}

static bool differ_only_in_figures(const char *first, const char *second)
{
    while (*first && *second) {
        if (figure_length(first) && figure_length(second)) {
            first += figure_length(first);
            second += figure_length(second);
        } else if (*first++ != *second++) {
            return false;
        }
    }
    return *first == *second;
}

static bool end_alike(const struct profile *profile, uint32_t first, uint32_t second)
{
    const struct profile_node *nodes = profile->nodes.items;
    return first && second ? nodes[first].location == nodes[second].location : first == second;
}

static bool is_repeat(const struct profile *profile, const struct profile_finding *first,
                      const struct profile_finding *second)
{
    return end_alike(profile, first->node, second->node) &&
           end_alike(profile, first->other_node, second->other_node) &&
           differ_only_in_figures(profile_text(profile, first->text),
                                  profile_text(profile, second->text));
}

notice_list findings_of_heap(const struct selection *selection, const struct selected_heap *heap)
{
    const struct profile *profile = selection->profile;
    struct distinct distinct[MOST_SHOWN + 1] = {0}; // the last counts the rest
    notice_list notices = {0};
    struct frames frames;

    array_for_each (finding, &profile->findings) {
        if ((selection->past && finding->time > selection->time) ||
            selection->heap_of[finding->heap] != heap)
            continue;
        size_t place = 0;
        while (place < MOST_SHOWN && distinct[place].count &&
               !is_repeat(profile, distinct[place].finding, finding))
            place++;
        if (distinct[place].count == 0)
            distinct[place].finding = finding;
        distinct[place].vary |= finding->text != distinct[place].finding->text ||
                                finding->heap != distinct[place].finding->heap;
        distinct[place].count++;
    }
    if (distinct[0].count == 0)
        return notices;

    frames_init(&frames, profile, &selection->query->wrappers);
    for (size_t i = 0; i < MOST_SHOWN && distinct[i].count; i++)
        add_finding(&notices, &frames, heap, &distinct[i]);
    frames_free(&frames);
    if (distinct[MOST_SHOWN].count)
        *array_push(&notices) = (struct notice){
            .text = memory_format("%zu more", distinct[MOST_SHOWN].count), .is_finding = true};
    return notices;
}
