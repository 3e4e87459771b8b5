#include "daemon/analysis/totals/shown_site.h"

#include "daemon/base/memory.h"

struct shown_site shown_site_make(const struct call_tree *tree, uint32_t node, size_t callers)
{
    const struct profile *profile = tree->selection->profile;
    struct shown_site site = {.via = memory_copy_text(call_tree_via(tree, node))};

    do {
        const struct frame *frame = call_tree_frame(tree, node);
        const struct function *function = call_tree_function(tree, node);
        site.frames[site.count++] = (struct shown_frame){
            memory_copy_text(function->name), memory_copy_text(function->short_name),
            profile_text(profile, frame->file), profile_text(profile, frame->module),
            tree->nodes.items[node].has_many_lines ? 0 : frame->line};
    } while (site.count <= callers && site.count < COUNT_OF(site.frames) &&
             (node = call_tree_shown_caller(tree, node)));
    return site;
}

void shown_site_free(struct shown_site *site)
{
    for (size_t i = 0; i < site->count; i++) {
        free(site->frames[i].name);
        free(site->frames[i].short_name);
    }
    free(site->via);
}
