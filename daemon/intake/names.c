#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/intake/state.h"

enum { MOST_OPEN_MODULES = 1024 /* in one update */, MOST_FINDINGS = 10000 };

// Python passes larger blocks on to malloc, as numpy and pandas do all of theirs.
static void set_total_limits(struct intake *intake)
{
    enum { LARGEST_POOLED = 512 };
    bool has_malloc = false;

    for (uint32_t id = 0; id < HEAP_IDS; id++)
        has_malloc |= intake->heaps[id] && intake->heaps[id]->figures.interval &&
                      heap_is_mallocs(intake->heaps[id]->name);
    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        struct intake_heap *heap = intake->heaps[id];
        if (!heap || !heap_is_in_total(heap->name) || heap->figures.lacks_frees)
            continue;
        bool is_pooled = intake->python_has_pools && strcmp(heap->name, "python") == 0;
        heap->total_limit = is_pooled ? LARGEST_POOLED + 1 : 0;
        if (!has_malloc || heap_is_mallocs(heap->name))
            heap->total_limit = UINT64_MAX;
    }
}

// With Python's own heap left out, the rest would be no total.
static void consider_total(struct intake *intake, struct intake_heap *heap)
{
    bool has_python = false;

    for (uint32_t id = 0; id < HEAP_IDS; id++)
        has_python |= intake->heaps[id] && intake->heaps[id]->figures.interval &&
                      strcmp(intake->heaps[id]->name, "python") == 0;
    heap->snapshot_threshold = 0;
    if (intake->total || !has_python || !heap->figures.interval) {
        heap->figures.interval = 0;
        return;
    }
    intake->total = heap;
    intake->python_has_pools = heap_is_total(heap->name);
    set_total_limits(intake);
    intake_fill_total(intake);
}

struct intake_heap *intake_add_heap(struct intake *intake, uint32_t id, const char *name,
                                    uint64_t interval)
{
    for (uint32_t other = 0; other < HEAP_IDS; other++) {
        struct intake_heap *known = intake->heaps[other];
        if (known && id != HEAP_UNLISTED && known->id != HEAP_UNLISTED &&
            known->figures.interval == interval && strcmp(known->name, name) == 0)
            return intake->heaps[id] = known;
    }

    struct intake_heap *heap = intake->heaps[id] = memory_zeroed(1, sizeof *heap);
    heap->id = id;
    heap->position = intake->is_announced[id] ? intake->streams.items[0].position : 0;
    memcpy(heap->name, name, strlen(name));
    heap->figures.interval = heap->figures.widest_interval = interval;
    heap->snapshot_threshold = (double)intake->options.snapshot_above;

    // That keeps it from having a peak, or passing a threshold.
    heap->figures.lacks_frees = id == HEAP_UNLISTED;

    const struct heap_names *without_frees = intake->options.without_frees;
    for (size_t i = 0; without_frees && i < without_frees->count; i++)
        heap->figures.lacks_frees |= strcmp(without_frees->items[i], name) == 0;

    if (id != HEAP_UNLISTED &&
        (heap_is_total(name) || strcmp(name, PYTHON_TOTAL_WITHOUT_POOLS) == 0))
        consider_total(intake, heap);
    else if (intake->total)
        set_total_limits(intake);
    return heap;
}

const char *intake_heap(struct intake *intake, const char *bytes, size_t size)
{
    struct record_heap record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || record.heap >= HEAP_IDS || intake->is_announced[record.heap] ||
        record.interval > MAX_INTERVAL || !memchr(record.name, '\0', sizeof record.name))
        return "a heap that makes no sense";

    intake->is_announced[record.heap] = true;
    if (!intake->heaps[record.heap])
        intake_add_heap(intake, record.heap, record.name, record.interval);
    return NULL;
}

const char *intake_thread(struct intake *intake, const char *bytes, size_t size)
{
    if (size != sizeof(struct record_thread))
        return "a thread that makes no sense";

    memcpy(intake->stream->thread, bytes + offsetof(struct record_thread, name), THREAD_NAME_SIZE);
    intake->stream->thread_hash =
        intake->stream->thread[0]
            ? hash_bytes(intake->stream->thread, strlen(intake->stream->thread))
            : 0;
    return NULL;
}

static char *copy_text(const char *bytes, size_t size)
{
    return memcpy(memory_zeroed(size + 1, 1), bytes, size);
}

const char *intake_module(struct intake *intake, const char *bytes, size_t size)
{
    struct record_module record;

    memcpy(&record, bytes, sizeof record);
    if (record.build_id_size > sizeof record.build_id || intake->modules.count == MAX_MODULES)
        return "a module that makes no sense";

    struct update_module *module = array_push(&intake->update.modules);
    *module = (struct update_module){
        .path = copy_text(bytes + sizeof record, size - sizeof record),
        .inode = record.build_id_size ? 0 : record.inode,
        .start = record.start,
        .end = record.end,
        .bias = record.bias,
        .is_executable = record.header.flags & MODULE_EXECUTABLE,
        .is_ours = record.header.flags & MODULE_OURS,
        .files = {-1, -1},
    };
    for (size_t i = 0; i < record.build_id_size; i++)
        snprintf(&module->build_id[2 * i], 3, "%02x", record.build_id[i]);
    intake->other_memory += size;
    if (!module->is_ours && intake->options.files &&
        intake->update.modules.count <= MOST_OPEN_MODULES)
        module_files_find(intake->options.files, module, record.header.flags & MODULE_DELETED);

    // Two modules have one identity exactly when the profile treats them as one.
    uint64_t identity = hash_pair(hash_bytes(module->path, strlen(module->path)),
                                  hash_bytes(record.build_id, record.build_id_size));
    identity = module->path[0] || record.build_id_size ? hash_pair(identity, module->stamp) : 1;
    *array_push(&intake->modules) = (struct module){module->is_ours ? 0 : identity, record.bias};
    return NULL;
}

const char *intake_frame(struct intake *intake, const char *bytes, size_t size)
{
    struct record_frame record;

    memcpy(&record, bytes, sizeof record);
    if (record.module >= intake->modules.count || intake->frame_identities.count == MAX_FRAMES ||
        size > sizeof record + MAX_SYMBOL_SIZE)
        return "a frame that makes no sense";

    const struct module *module = &intake->modules.items[record.module];
    intake->other_memory += MEMORY_PER_FRAME + size;
    uint64_t address = record.address - module->bias;
    *array_push(&intake->update.frames) = (struct update_frame){
        record.module, address,
        size > sizeof record ? copy_text(bytes + sizeof record, size - sizeof record) : NULL};
    *array_push(&intake->frame_identities) =
        module->identity ? hash_pair(module->identity, address) | 1 : 0;
    return NULL;
}

static bool is_name_too_long(size_t size)
{
    return size > sizeof(struct record_name) + 2 * (size_t)LONGEST_NAME + RECORD_ALIGNMENT;
}

const char *intake_tag(struct intake *intake, const char *bytes, size_t size)
{
    const size_t start = sizeof(struct record_name);

    if (++intake->tag_count == MAX_TAGS || is_name_too_long(size))
        return "a tag that makes no sense";
    *array_push(&intake->update.tags) = copy_text(bytes + start, size - start);
    intake->other_memory += MEMORY_PER_FRAME + size;
    return NULL;
}

const char *intake_named_frame(struct intake *intake, const char *bytes, size_t size)
{
    struct record_name record;

    memcpy(&record, bytes, sizeof record);
    if (intake->frame_identities.count == MAX_FRAMES || is_name_too_long(size))
        return "a frame that makes no sense";

    size_t length = size - sizeof record;
    char *texts = copy_text(bytes + sizeof record, length);
    char *file = memory_copy_text(strlen(texts) < length ? strchr(texts, '\0') + 1 : "");
    char *function = memory_copy_text(texts[0] ? texts : basename(file));
    *array_push(&intake->update.frames) =
        (struct update_frame){.symbol = function, .file = file, .line = record.line};
    free(texts);

    uint64_t names =
        hash_pair(hash_bytes(function, strlen(function)), hash_bytes(file, strlen(file)));
    *array_push(&intake->frame_identities) = hash_pair(names, record.line) | 1;
    intake->other_memory += MEMORY_PER_FRAME + size;
    return NULL;
}

const char *intake_snapshot(struct intake *intake, const char *bytes, size_t size)
{
    const size_t start = offsetof(struct record_snapshot, name);

    if (size != sizeof(struct record_snapshot))
        return "a snapshot that makes no sense";
    intake->snapshot_name = copy_text(bytes + start, size - start);
    return NULL;
}

// A finding keeps its frames to itself, since `update.stacks` is in the order of the sites.
static bool take_stack(struct intake *intake, const char *frames, size_t depth, frame_list *list)
{
    int kept = intake_copy_stack(intake, frames, depth, &(uint64_t){0});

    if (kept < 0)
        return false;
    intake->update.stacks.count -= (size_t)kept;
    memcpy(array_extend(list, (size_t)kept),
           &intake->update.stacks.items[intake->update.stacks.count],
           (size_t)kept * sizeof(uint32_t));
    return true;
}

const char *intake_finding(struct intake *intake, const char *bytes, size_t size)
{
    struct record_finding record;

    memcpy(&record, bytes, sizeof record);
    size_t other_start = sizeof record + record.depth * sizeof(uint32_t);
    size_t text_start = other_start + record.other_depth * sizeof(uint32_t);
    if (record.heap >= HEAP_UNLISTED || !intake->heaps[record.heap] ||
        !intake->heaps[record.heap]->figures.interval || text_start > size)
        return "a finding that makes no sense";

    if (intake->finding_count >= MOST_FINDINGS) {
        if (intake->finding_count == MOST_FINDINGS)
            update_add_note(&intake->update, false, "only its first %d findings were kept",
                            MOST_FINDINGS);
        intake->finding_count = MOST_FINDINGS + 1;
        return NULL;
    }
    intake->finding_count++;
    intake->other_memory += MEMORY_PER_FRAME + size;

    struct update_finding *finding = array_push(&intake->update.findings);
    finding->heap = intake->heaps[record.heap]->id;
    finding->text = copy_text(bytes + text_start, size - text_start);
    if (!take_stack(intake, bytes + sizeof record, record.depth, &finding->stack) ||
        !take_stack(intake, bytes + other_start, record.other_depth, &finding->other_stack))
        return "a stack with an unknown frame";
    return NULL;
}
