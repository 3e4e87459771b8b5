#include "daemon/report/html/draft.h"

#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"

enum { MOST_BYTES = 12 << 20, MOST_SITES = 40000, MOST_FRAMES = 1500000, FRAME_FIELDS = 5 };

// The first and the last weights to try, before nothing but totals is kept.
static const double LIGHTEST = 1e-5, HEAVIEST = 4;

// Functions of one name are apart if their files are, or their modules where they have no files. A
// label is apart from both, as the thread "worker" is from worker().
static uint32_t number_function(struct html_draft *draft, const struct html_frame *frame)
{
    uint32_t name = profile_string(draft->function_names, frame->name);
    uint32_t home = profile_string(draft->pool, *frame->file ? frame->file : frame->module);
    uint32_t kind =
        numbering_of_pair(&draft->function_parts, home, strcmp(frame->role, "label") == 0);
    uint32_t number = numbering_of_pair(&draft->function_numbers, name, kind);

    if (number == draft->functions.count)
        *array_push(&draft->functions) =
            (struct html_function){name, frame->short_name, frame->role, frame->is_library};
    return number;
}

static uint32_t number_frame(struct html_draft *draft, const struct html_frame *frame)
{
    uint32_t function = number_function(draft, frame);
    uint32_t module = profile_string(draft->pool, frame->module);
    uint32_t file = profile_string(draft->pool, frame->file);
    uint32_t fields[FRAME_FIELDS] = {function, module, file, frame->line, frame->is_inlined};
    uint32_t place = numbering_of_pair(
        &draft->frame_parts, numbering_of_pair(&draft->frame_parts, module, file), frame->line);
    uint32_t number =
        numbering_of_pair(&draft->frame_numbers, function << 1 | frame->is_inlined, place);

    if (number == draft->frames.count / FRAME_FIELDS)
        memcpy(array_extend(&draft->frames, FRAME_FIELDS), fields, sizeof fields);
    return number;
}

bool html_draft_knows(const struct html_draft *draft, uint32_t key)
{
    return key < draft->frame_of_key.count && draft->frame_of_key.items[key];
}

uint32_t html_draft_call(struct html_draft *draft, uint32_t caller, uint32_t key,
                         const struct html_frame *frame)
{
    if (key >= draft->frame_of_key.count)
        array_extend(&draft->frame_of_key, key + 1 - draft->frame_of_key.count);
    if (draft->frame_of_key.items[key] == 0)
        draft->frame_of_key.items[key] = number_frame(draft, frame) + 1;
    return profile_node(draft->pool, caller, draft->frame_of_key.items[key] - 1);
}

void html_draft_forget_keys(struct html_draft *draft)
{
    array_free(&draft->frame_of_key);
}

void html_draft_count_site(struct html_draft *draft, uint32_t stack)
{
    draft->site_count++;
    for (; stack; stack = draft->pool->nodes.items[stack].parent)
        draft->frame_count++;
}

void html_draft_open_site(struct html_draft *draft, const struct html_site_key *key)
{
    json_open(&draft->json, NULL, '{');
    json_put_whole(&draft->json, "heap", key->heap);
    json_put_whole(&draft->json, "process", key->process);
    json_put_whole(&draft->json, "stack", key->stack);
    json_put_whole(&draft->json, "origin", key->origin);
    json_put_whole(&draft->json, "thread", key->thread);
    json_put_whole(&draft->json, "tag", key->tag);
    if (key->is_apart)
        json_put_flag(&draft->json, "isApart", true);
    if (key->is_shared)
        json_put_flag(&draft->json, "isShared", true);
}

bool html_draft_fits(const struct html_draft *draft)
{
    return isinf(draft->least_weight) ||
           (draft->site_count <= MOST_SITES && draft->frame_count <= MOST_FRAMES &&
            ftell(draft->json.stream) <= MOST_BYTES);
}

static void put_functions(struct html_draft *draft)
{
    struct json_writer *json = &draft->json;

    json_open(json, "functions", '[');
    array_for_each (function, &draft->functions) {
        const char *name = profile_text(draft->function_names, function->name);

        json_open(json, NULL, '[');
        json_put_text(json, NULL, name);
        json_put_text(json, NULL, strcmp(name, function->short_name) ? function->short_name : "");
        json_put_text(json, NULL, function->role);
        json_put_whole(json, NULL, function->is_library);
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void put_tables(struct html_draft *draft)
{
    struct json_writer *json = &draft->json;

    json_open(json, "stacks", '[');
    array_for_each (node, &draft->pool->nodes) {
        json_put_whole(json, NULL, node->parent);
        json_put_whole(json, NULL, node->location);
    }
    json_close(json, ']');

    json_open(json, "frames", '[');
    for (size_t first = 0; first < draft->frames.count; first += FRAME_FIELDS) {
        json_open(json, NULL, '[');
        for (size_t i = first; i < first + FRAME_FIELDS; i++)
            json_put_whole(json, NULL, draft->frames.items[i]);
        json_close(json, ']');
    }
    json_close(json, ']');

    put_functions(draft);
    json_open(json, "strings", '[');
    array_for_each (text, &draft->pool->strings)
        json_put_text(json, NULL, *text);
    json_close(json, ']');
}

// Writes nothing and returns false if the draft does not fit.
static bool try_draft(struct json_writer *json, html_drafter *drafter, void *context, double weight)
{
    struct html_draft draft = {*json, weight, .pool = profile_create(), profile_create()};
    struct memory_stream text;

    draft.json.stream = memory_stream_open(&text);
    number_function(&draft, &(struct html_frame){"", "", "label", "", ""});
    drafter(&draft, context);
    if (html_draft_fits(&draft))
        put_tables(&draft);

    bool fits = html_draft_fits(&draft);
    memory_stream_close(&text);
    if (fits)
        fwrite(text.bytes, 1, text.size, json->stream);

    free(text.bytes);
    profile_destroy(draft.pool);
    profile_destroy(draft.function_names);
    array_free(&draft.functions);
    array_free(&draft.frames);
    array_free(&draft.frame_of_key);
    numbering_free(&draft.function_parts);
    numbering_free(&draft.function_numbers);
    numbering_free(&draft.frame_parts);
    numbering_free(&draft.frame_numbers);
    return fits;
}

void html_write_fitting(struct json_writer *json, html_drafter *drafter, void *context)
{
    double weight = 0;

    while (!try_draft(json, drafter, context, weight))
        weight = weight > HEAVIEST ? INFINITY : fmax(2 * weight, LIGHTEST);
}
