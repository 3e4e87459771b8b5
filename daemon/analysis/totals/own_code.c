#include "daemon/analysis/totals/own_code.h"

#include <string.h>

static void judge_new_frames(struct call_tree *tree)
{
    for (uint32_t frame = (uint32_t)tree->judged.count; frame < tree->frames.frames.count; frame++)
        *array_push(&tree->judged) = (struct judged_frame){
            library_of_frame(&tree->frames, frame),
            wrappers_include(tree->wrappers, frames_function(&tree->frames, frame)->name)};
}

static const struct judged_frame *judged(const struct call_tree *tree, uint32_t node)
{
    return &tree->judged.items[tree->nodes.items[node].frame];
}

enum code_owner own_code_owner(const struct call_tree *tree, uint32_t node)
{
    return node ? judged(tree, node)->origin.owner : CODE_NONE;
}

static struct passage pass_wrappers(const struct call_tree *tree, uint32_t node)
{
    struct passage passage = {node};

    for (int depth = 0; depth < WRAPPERS_DEPTH && own_code_owner(tree, node) != CODE_NONE;
         depth++) {
        uint32_t caller = tree->nodes.items[node].parent;
        if (judged(tree, node)->is_wrapper && own_code_owner(tree, caller) != CODE_NONE)
            passage = (struct passage){caller, node};
        node = caller;
    }
    return passage;
}

// Beyond a frame that was given by name, native code is only what runs such frames.
static struct passage pass_libraries(const struct call_tree *tree, struct passage start,
                                     bool has_named_frame)
{
    struct passage in_package = {0};
    bool is_beyond_named = false;

    for (struct passage at = start; own_code_owner(tree, at.site) != CODE_NONE;) {
        enum frame_kind kind = call_tree_frame(tree, at.site)->kind;
        bool is_runtime =
            (has_named_frame && kind == FRAME_RUNTIME) || (is_beyond_named && kind != FRAME_NAMED);
        if (!is_runtime && own_code_owner(tree, at.site) == CODE_OWN)
            return at;
        if (!is_runtime && !in_package.site && own_code_owner(tree, at.site) == CODE_PACKAGE)
            in_package = at;
        is_beyond_named |= kind == FRAME_NAMED;

        // What an import allocates is better known by the package that was imported.
        bool is_telling =
            !is_runtime &&
            !(at.called && strcmp(judged(tree, at.site)->origin.library, "importlib") == 0);
        at = (struct passage){tree->nodes.items[at.site].parent, is_telling ? at.site : at.called};
    }
    return in_package.site ? in_package : start;
}

struct passage own_code_passage(struct call_tree *tree, uint32_t node, bool has_named_frame)
{
    judge_new_frames(tree);
    return pass_libraries(tree, pass_wrappers(tree, node), has_named_frame);
}

void own_code_note(struct call_tree *tree, struct passage passage, double bytes)
{
    struct passage *known =
        numbered_item(&tree->passages, numbering_of(&tree->passage_numbers, passage.site));

    passage.bytes = bytes;
    if (!known->site || bytes > known->bytes)
        *known = passage;
}

static uint32_t called_by(const struct call_tree *tree, uint32_t node)
{
    uint32_t number = numbering_find(&tree->passage_numbers, node);
    return number < tree->passages.count ? tree->passages.items[number].called : 0;
}

uint32_t call_tree_allocating_line(const struct call_tree *tree, uint32_t node)
{
    uint32_t called = called_by(tree, node);
    return called && judged(tree, called)->is_wrapper ? called : node;
}

const char *call_tree_via(const struct call_tree *tree, uint32_t node)
{
    uint32_t called = called_by(tree, node);

    if (!called)
        return "";

    const char *library = judged(tree, called)->origin.library;
    bool is_foreign = library[0] && strcmp(library, judged(tree, node)->origin.library) != 0;
    return is_foreign ? library : call_tree_function(tree, called)->short_name;
}
