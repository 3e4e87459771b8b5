#include "daemon/archive/translator.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/archive/distribution.h"
#include "daemon/archive/generated_code.h"
#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/profile/nameless.h"

struct frame {
    struct update_frame source;
    uint32_t location; // PROFILE_NONE until a stack uses it
};

// A site of HEAP_UNLISTED. Its stack gets into the profile only if an account has a row for it.
struct mapping_site {
    uint32_t thread, tag;
    uint8_t cut;
    ARRAY(uint32_t) locations; // innermost first
};

// Added to the index of one of those, in place of that of a site of the profile.
#define UNLISTED (UINT32_C(1) << 31)

struct translator {
    struct symbolizer *symbolizer; // that of the update being applied
    struct client_root *root;      // or NULL
    struct generated_code generated;
    uint32_t process;
    uint32_t heaps[HEAP_IDS];
    ARRAY(uint32_t) modules;
    ARRAY(struct frame) frames;
    ARRAY(uint32_t) tags;
    ARRAY(uint32_t) sites;
    ARRAY(struct mapping_site) mapping_sites;
    ARRAY(uint32_t) groups;

    // The nodes of the last stack, outermost first. The next usually starts with the same callers.
    ARRAY(uint32_t) path;
};

struct translator *translator_create(void)
{
    struct translator *translator = memory_zeroed(1, sizeof *translator);

    translator->process = PROFILE_NONE;
    for (int heap = 0; heap < HEAP_IDS; heap++)
        translator->heaps[heap] = PROFILE_NONE;
    array_push(&translator->modules);
    array_push(&translator->frames);
    array_push(&translator->tags);
    return translator;
}

void translator_destroy(struct translator *translator)
{
    array_for_each (frame, &translator->frames)
        free(frame->source.symbol);
    array_for_each (site, &translator->mapping_sites)
        array_free(&site->locations);
    array_free(&translator->mapping_sites);
    array_free(&translator->modules);
    array_free(&translator->frames);
    array_free(&translator->tags);
    array_free(&translator->sites);
    array_free(&translator->groups);
    array_free(&translator->path);
    generated_code_free(&translator->generated);
    client_root_release(translator->root);
    free(translator);
}

void translator_add_note(struct profile *profile, uint32_t process, const struct update_note *note)
{
    struct profile_note added = {process, profile_string(profile, note->text), note->is_loss};

    added.program = profile_string(profile, note->program);
    added.heap = profile_string(profile, note->heap);
    profile_add_note(profile, added);
}

static void apply_process(struct translator *translator, const struct update *update,
                          struct profile *profile)
{
    if (translator->process == PROFILE_NONE) {
        translator->process = (uint32_t)profile->processes.count;
        array_push(&profile->processes);
    }

    struct profile_process *process = &profile->processes.items[translator->process];
    uint32_t name = update->name ? profile_string(profile, update->name) : process->name;
    uint32_t command =
        update->command ? profile_string(profile, update->command) : process->command;
    *process = update->process;
    process->name = name;
    process->command = command;

    array_for_each (note, &update->notes)
        translator_add_note(profile, translator->process, note);
}

static void apply_heap(struct translator *translator, const struct update_heap *update,
                       struct profile *profile)
{
    if (translator->heaps[update->id] == PROFILE_NONE) {
        translator->heaps[update->id] = (uint32_t)profile->heaps.count;
        array_push(&profile->heaps);
    }

    struct profile_heap *heap = &profile->heaps.items[translator->heaps[update->id]];
    *heap = update->figures;
    heap->process = translator->process;
    heap->name = profile_string(profile, update->name);
}

// The symbolizer keeps one descriptor for each module, so very many modules can use them all up.
static void offer_file(struct symbolizer *symbolizer, struct profile *profile, uint32_t module,
                       int file)
{
    int copy = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, 0);

    if (copy >= 0 && descriptor_may_keep(copy, DESCRIPTOR_NEEDED)) {
        symbolizer_offer_file(symbolizer, profile, module, copy);
    } else if (file >= 0 || file == -EMFILE) {
        descriptor_close(copy);
        profile_note(
            profile, PROFILE_NONE, false,
            "some frames may lack names, as heaptap had no descriptor left for their "
            "files; 'heaptap symbolize' names them, and a higher 'ulimit -Hn' avoids this");
    }
}

static uint32_t add_module(struct translator *translator, const struct update_module *update,
                           struct profile *profile)
{
    if (update->is_ours)
        return 0;

    struct profile_module module = {
        .path = profile_string(profile, update->path),
        .build_id = profile_string(profile, update->build_id),
        .stamp = update->stamp,
        .start = update->start,
        .end = update->end,
        .bias = update->bias,
        .is_executable = update->is_executable,
    };
    size_t known = profile->modules.count;
    uint32_t index = profile_module(profile, &module);

    if (index >= known && translator->root && nameless_is_system_file(update->path))
        profile->modules.items[index].distribution = distribution_read(translator->root, profile);
    generated_code_note_module(&translator->generated, update->path);
    for (int i = 0; i < MODULE_CANDIDATES && index != 0; i++)
        offer_file(translator->symbolizer, profile, index, update->files[i]);
    return index;
}

static uint32_t locate(struct translator *translator, struct frame *frame, struct profile *profile)
{
    if (frame->location != PROFILE_NONE)
        return frame->location;
    if (frame->source.module == 0) {
        frame->location = generated_code_locate(&translator->generated, translator->root,
                                                frame->source.address, profile);
        return frame->location;
    }

    size_t known = profile->locations.count;
    uint32_t module = translator->modules.items[frame->source.module];
    frame->location = profile_location(profile, module, frame->source.address);
    if (frame->location < known || module == 0)
        return frame->location;

    symbolizer_resolve(translator->symbolizer, profile, frame->location);
    if (frame->source.symbol && profile->locations.items[frame->location].line_count == 0)
        symbolizer_name(profile, frame->location, frame->source.symbol);
    return frame->location;
}

static uint32_t cut_marker(struct profile *profile, uint8_t cut)
{
    uint32_t name = profile_string(profile, cut == SAMPLE_TOO_DEEP ? "[cut: too deep]"
                                                                   : "[cut: no unwind data]");
    struct profile_line line = {name, name};
    return profile_node(profile, 0, profile_named_location(profile, &line, 1));
}

// Adds `frames`, which are innermost first, under the node of their caller.
static uint32_t add_stack(struct translator *translator, uint32_t node, const uint32_t *frames,
                          size_t depth, struct profile *profile)
{
    if (translator->path.count < depth)
        array_extend(&translator->path, depth - translator->path.count);
    for (size_t level = 0; level < depth; level++) {
        struct frame *frame = &translator->frames.items[frames[depth - 1 - level]];
        uint32_t location = locate(translator, frame, profile);
        uint32_t *last = &translator->path.items[level];
        const struct profile_node *guess = &profile->nodes.items[*last];
        if (*last == 0 || guess->parent != node || guess->location != location)
            *last = profile_node(profile, node, location);
        node = *last;
    }
    return node;
}

static void add_frame(struct translator *translator, struct update_frame *source,
                      struct profile *profile)
{
    struct frame *frame = array_push(&translator->frames);

    if (source->file) {
        uint32_t function = profile_string(profile, source->symbol);
        struct profile_line line = {function, function, profile_string(profile, source->file),
                                    source->line};
        frame->location = profile_named_location(profile, &line, 1);
    } else {
        *frame = (struct frame){*source, PROFILE_NONE};
        source->symbol = NULL;
    }
}

static uint32_t add_mapping_site(struct translator *translator, const struct translator *parent,
                                 const struct update_site *site, const uint32_t *frames,
                                 struct profile *profile)
{
    struct mapping_site added = {profile_string(profile, site->thread), .cut = site->cut};

    if (site->source == SITE_NEW) {
        added.tag = translator->tags.items[site->tag];
        for (size_t i = 0; i < site->depth; i++)
            *array_push(&added.locations) =
                locate(translator, &translator->frames.items[frames[i]], profile);
    } else {
        const struct translator *owner = site->source == SITE_OF_PARENT ? parent : translator;
        const struct mapping_site *model =
            &owner->mapping_sites.items[owner->sites.items[site->model] - UNLISTED];
        added = (struct mapping_site){model->thread, model->tag, model->cut};
        array_for_each (location, &model->locations)
            *array_push(&added.locations) = *location;
    }
    *array_push(&translator->mapping_sites) = added;
    return UNLISTED + (uint32_t)translator->mapping_sites.count - 1;
}

static uint32_t add_site(struct translator *translator, const struct translator *parent,
                         const struct update_site *site, const uint32_t *frames,
                         struct profile *profile)
{
    struct profile_site key = {0};

    if (site->heap == HEAP_UNLISTED)
        return add_mapping_site(translator, parent, site, frames, profile);
    if (site->source == SITE_IN_TOTAL) {
        key = profile->sites.items[translator->sites.items[site->model]];
    } else if (site->source != SITE_NEW) {
        const struct translator *owner = site->source == SITE_OF_PARENT ? parent : translator;
        key = profile->sites.items[owner->sites.items[site->model]];
        key.is_inherited |= site->source != SITE_RETAGGED;
        key.is_shared = site->is_shared;
        key.is_bequeathed = site->is_bequeathed;
    } else {
        uint32_t root = site->cut ? cut_marker(profile, site->cut) : 0;
        key.node = add_stack(translator, root, frames, site->depth, profile);
        key.thread = profile_string(profile, site->thread);
        key.is_cut = site->cut != 0;
    }
    key.heap = translator->heaps[site->heap];
    if (site->source == SITE_NEW || site->source == SITE_RETAGGED)
        key.tag = translator->tags.items[site->tag];
    return profile_site(profile, &key);
}

static void apply_group(struct translator *translator, const struct update_group *update,
                        struct profile *profile)
{
    const struct profile_site *site = &profile->sites.items[translator->sites.items[update->site]];

    if (update->index == translator->groups.count) {
        *array_push(&translator->groups) = (uint32_t)profile->groups.count;
        array_push(&profile->groups);
    }
    profile->groups.items[translator->groups.items[update->index]] = (struct profile_group){
        site->heap, update->is_tag, update->is_tag ? site->tag : site->thread, update->peak};
}

static void add_finding(struct translator *translator, const struct update_finding *source,
                        uint64_t time, struct profile *profile)
{
    const frame_list *stacks[] = {&source->stack, &source->other_stack};
    uint32_t nodes[COUNT_OF(stacks)];

    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        nodes[i] = add_stack(translator, 0, stacks[i]->items, stacks[i]->count, profile);
    *array_push(&profile->findings) =
        (struct profile_finding){translator->heaps[source->heap],
                                 profile_string(profile, source->text), nodes[0], nodes[1], time};
}

struct describer {
    const struct translator *translator;
    struct profile *profile;
};

static void describe_owner(void *context, const struct owner *owner, struct account_row *row)
{
    const struct translator *translator = ((struct describer *)context)->translator;
    struct profile *profile = ((struct describer *)context)->profile;
    uint32_t index = translator->sites.items[owner->site];

    if (index < UNLISTED) {
        const struct profile_site *site = &profile->sites.items[index];
        row->node = site->node;
        row->thread = site->thread;
        row->tag = site->tag;
        row->heap = owner->is_carved ? profile->heaps.items[site->heap].name : 0;
        return;
    }

    const struct mapping_site *site = &translator->mapping_sites.items[index - UNLISTED];
    row->thread = site->thread;
    row->tag = site->tag;
    row->node = site->cut ? cut_marker(profile, site->cut) : 0;
    for (size_t i = site->locations.count; i-- > 0;)
        row->node = profile_node(profile, row->node, site->locations.items[i]);
}

void translator_add_account(const struct translator *translator, const struct account *account,
                            uint64_t time, const char *name, struct profile *profile)
{
    struct profile_account header = {translator->process, .time = time,
                                     .name = profile_string(profile, name)};

    account_store(account, header, profile, describe_owner,
                  &(struct describer){translator, profile});
}

void translator_add_scan(const struct translator *translator, const struct update_scan *scan,
                         uint64_t time, struct profile *profile)
{
    struct profile_scan added = {translator->process,  .time = time,
                                 scan->pause,          scan->is_at_exit,
                                 scan->is_lower_bound, profile_string(profile, scan->doubt)};

    array_for_each (row, &scan->rows) {
        const struct scan_root *root =
            row->reachability == BLOCK_HELD ? &scan->roots.items[row->root] : NULL;
        struct account_row mapping = {0};
        if (root && root->site != PROFILE_NONE)
            describe_owner(&(struct describer){translator, profile},
                           &(struct owner){.site = root->site}, &mapping);
        *array_push(&added.rows) = (struct scan_row){translator->sites.items[row->site],
                                                     row->reachability,
                                                     root ? (uint8_t)root->kind : 0,
                                                     root ? profile_string(profile, root->name) : 0,
                                                     mapping.node,
                                                     row->tally};
    }
    profile_add_scan(profile, &added);
}

static void apply_contents(struct translator *translator, struct update *update,
                           struct profile *profile)
{
    apply_process(translator, update, profile);
    array_for_each (heap, &update->heaps)
        apply_heap(translator, heap, profile);
    array_for_each (module, &update->modules)
        *array_push(&translator->modules) = add_module(translator, module, profile);
    array_for_each (frame, &update->frames)
        add_frame(translator, frame, profile);
    array_for_each (tag, &update->tags)
        *array_push(&translator->tags) = profile_string(profile, *tag);

    size_t first_frame = 0;
    array_for_each (site, &update->sites) {
        uint32_t index = add_site(translator, update->parent, site,
                                  site->depth ? &update->stacks.items[first_frame] : NULL, profile);
        *array_push(&translator->sites) = index;
        first_frame += site->depth;
    }
    array_for_each (group, &update->groups)
        apply_group(translator, group, profile);
    array_for_each (finding, &update->findings)
        add_finding(translator, finding, update->time, profile);

    array_for_each (entry, &update->totals)
        profile_set_totals(profile, translator->sites.items[entry->site], &entry->totals);
}

uint32_t translator_apply(struct translator *translator, struct update *update,
                          struct profile *profile, struct symbolizer *symbolizer)
{
    translator->symbolizer = symbolizer;
    if (update->root && !translator->root)
        translator->root = client_root_share(update->root);
    if (!update->is_empty)
        apply_contents(translator, update, profile);
    generated_code_name(&translator->generated, translator->root, update->time, update->is_last,
                        profile);
    return translator->process;
}

void translator_renumber(struct translator *translator, const struct renumbering *renumbering)
{
    translator->process = renumbering->processes[translator->process];
    for (int heap = 0; heap < HEAP_IDS; heap++)
        if (translator->heaps[heap] != PROFILE_NONE)
            translator->heaps[heap] = renumbering->heaps[translator->heaps[heap]];
    array_for_each (site, &translator->sites)
        if (*site < UNLISTED)
            *site = renumbering->sites[*site];
    array_for_each (group, &translator->groups)
        *group = renumbering->groups[*group];
    translator->path.count = 0;
}
