#include "daemon/report/html/stacks.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "daemon/report/html/document.h"

enum { MOST_BYTES = 12 << 20, MOST_SITES = 40000, MOST_FRAMES = 1500000 };

// The first and the last weights to try, before nothing but totals is kept.
static const double LIGHTEST = 1e-5, HEAVIEST = 4;

void html_stacks_init(struct html_stacks *stacks)
{
    *stacks = (struct html_stacks){.pool = profile_create(), .function_names = profile_create()};
    *array_push(&stacks->functions) = (struct html_function){"", "label"};
}

void html_stacks_free(struct html_stacks *stacks)
{
    profile_destroy(stacks->pool);
    profile_destroy(stacks->function_names);
    array_free(&stacks->functions);
    array_free(&stacks->frames);
    array_free(&stacks->frame_of_key);
}

static void add_frame(struct html_stacks *stacks, const struct html_frame *frame)
{
    uint32_t function = profile_string(stacks->function_names, frame->name);

    if (function == stacks->functions.count)
        *array_push(&stacks->functions) = (struct html_function){frame->short_name, frame->role};

    struct html_numbered_frame *added = array_push(&stacks->frames);
    added->function = function;
    added->module = profile_string(stacks->pool, frame->module);
    added->file = profile_string(stacks->pool, frame->file);
    added->line = frame->line;
    added->is_inlined = frame->is_inlined;
}

uint32_t html_stacks_call(struct html_stacks *stacks, uint32_t caller, uint32_t key,
                          const struct html_frame *frame)
{
    if (key >= stacks->frame_of_key.count)
        array_extend(&stacks->frame_of_key, key + 1 - stacks->frame_of_key.count);
    if (stacks->frame_of_key.items[key] == 0) {
        add_frame(stacks, frame);
        stacks->frame_of_key.items[key] = (uint32_t)stacks->frames.count;
    }
    return profile_node(stacks->pool, caller, stacks->frame_of_key.items[key] - 1);
}

uint32_t html_stacks_depth(const struct html_stacks *stacks, uint32_t stack)
{
    uint32_t depth = 0;

    for (; stack; stack = stacks->pool->nodes.items[stack].parent)
        depth++;
    return depth;
}

static void write_functions(const struct html_stacks *stacks, FILE *stream)
{
    for (uint32_t i = 0; i < stacks->functions.count; i++) {
        const struct html_function *function = &stacks->functions.items[i];
        const char *name = profile_text(stacks->function_names, i);

        html_string(stream, i ? ",[" : "[", name);
        html_string(stream, ",", strcmp(name, function->short_name) ? function->short_name : "");
        html_string(stream, ",", function->role);
        fputc(']', stream);
    }
}

void html_stacks_write(const struct html_stacks *stacks, FILE *stream)
{
    const struct profile *pool = stacks->pool;

    fputs(",\n\"stacks\":[0,0", stream);
    for (size_t i = 1; i < pool->nodes.count; i++)
        fprintf(stream, ",%u,%u", pool->nodes.items[i].parent, pool->nodes.items[i].location);

    fputs("],\n\"frames\":[", stream);
    array_for_each (frame, &stacks->frames)
        fprintf(stream, "%s[%u,%u,%u,%u,%u]", html_comma(frame != stacks->frames.items),
                frame->function, frame->module, frame->file, frame->line, frame->is_inlined);

    fputs("],\n\"functions\":[", stream);
    write_functions(stacks, stream);

    fputs("],\n\"strings\":[", stream);
    for (uint32_t i = 0; i < pool->strings.count; i++)
        html_string(stream, html_comma(i), profile_text(pool, i));
    fputc(']', stream);
}

bool html_fits(FILE *stream, size_t sites, size_t frames)
{
    return sites <= MOST_SITES && frames <= MOST_FRAMES && (!stream || ftell(stream) <= MOST_BYTES);
}

static double next_weight(double weight)
{
    return weight > HEAVIEST ? INFINITY : fmax(2 * weight, LIGHTEST);
}

int html_write_fitting(FILE *stream, html_attempt *attempt, void *context)
{
    double weight = 0;

    for (bool is_done = false; !is_done; weight = next_weight(weight)) {
        char *text = NULL;
        size_t size = 0;
        FILE *draft = open_memstream(&text, &size);
        if (!draft)
            return -ENOMEM;

        is_done = attempt(draft, context, weight) || isinf(weight);
        bool failed = fclose(draft) != 0;
        if (is_done && !failed)
            fwrite(text, 1, size, stream);
        free(text);
        if (failed)
            return -ENOMEM;
    }
    return 0;
}
