#include "daemon/analysis/verdicts/findings.h"

#include <string.h>

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/select/function_name.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"

enum { MOST_SHOWN = 10, MOST_FRAMES = 6 };

struct shown {
    const struct profile_finding *finding;
    size_t count;
};

// A frame that was given with no function is named after its file.
static char *describe_frame(const char *name, const char *file, uint32_t line)
{
    if (!line)
        return memory_copy_text(name);
    return strcmp(name, file) == 0 ? memory_format("%s:%u", file, line)
                                   : memory_format("%s (%s:%u)", name, file, line);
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
            text = wording_join(text, " ← ", describe_frame(name, file, frame->line));
        }
    }
    return text;
}

static void add_finding(notice_list *notices, struct frames *frames,
                        const struct selected_heap *heap, const struct shown *shown)
{
    const struct profile *profile = frames->profile;
    const struct profile_finding *finding = shown->finding;
    uint32_t process = profile->heaps.items[finding->heap].process;
    char *text = memory_copy_text(profile_text(profile, finding->text));

    if (shown->count > 1)
        text = wording_join(text, ", ", memory_format("%zu times", shown->count));
    if (heap->parts.count > 1)
        text = wording_join(text, ", ",
                            memory_format("in pid %u", profile->processes.items[process].pid));
    if (finding->node)
        text = wording_join(text, FINDING_CALL, describe_stack(frames, finding->node));
    if (finding->other_node)
        text =
            wording_join(text, FINDING_EARLIER_CALL, describe_stack(frames, finding->other_node));
    *array_push(notices) = (struct notice){.text = text, .is_finding = true};
}

static bool is_in_heap(const struct profile *profile, const struct selected_heap *heap,
                       const struct profile_finding *finding)
{
    array_for_each (part, &heap->parts)
        if (part->heap == &profile->heaps.items[finding->heap])
            return true;
    return false;
}

static bool is_repeat(const struct profile_finding *first, const struct profile_finding *second)
{
    return first->heap == second->heap && first->text == second->text &&
           first->node == second->node && first->other_node == second->other_node;
}

void findings_of_heap(notice_list *notices, const struct selection *selection,
                      const struct selected_heap *heap)
{
    const struct profile *profile = selection->profile;
    struct shown shown[MOST_SHOWN + 1] = {0}; // the last counts the rest
    struct frames frames;

    array_for_each (finding, &profile->findings) {
        if ((selection->past && finding->time > selection->time) ||
            !is_in_heap(profile, heap, finding))
            continue;
        size_t place = 0;
        while (place < MOST_SHOWN && shown[place].count &&
               !is_repeat(shown[place].finding, finding))
            place++;
        shown[place].finding = finding;
        shown[place].count++;
    }
    if (shown[0].count == 0)
        return;

    frames_init(&frames, profile, &selection->query->wrappers);
    for (size_t i = 0; i < MOST_SHOWN && shown[i].count; i++)
        add_finding(notices, &frames, heap, &shown[i]);
    frames_free(&frames);
    if (shown[MOST_SHOWN].count)
        *array_push(notices) = (struct notice){
            .text = memory_format("%zu more", shown[MOST_SHOWN].count), .is_finding = true};
}
