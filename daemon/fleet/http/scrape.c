#include "daemon/fleet/http/scrape.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/report/formats.h"

bool scrape_has_match(const struct profile *profile, const struct scope *scope)
{
    for (uint32_t heap = 0; heap < profile->heaps.count; heap++)
        if (scope_has_heap(scope, profile, heap))
            return true;
    return !scope->pid && !scope->name && !scope->heap;
}

static sample_list gather(const struct profile *profile, const struct scope *scope)
{
    bool *is_picked = memory_zeroed(profile->heaps.count + 1, sizeof *is_picked);
    sample_list samples = {0};

    for (uint32_t heap = 0; heap < profile->heaps.count; heap++)
        is_picked[heap] = scope_has_heap(scope, profile, heap);
    samples_gather(&samples, profile, is_picked);
    free(is_picked);
    return samples;
}

void scrape_fill_base(const struct profile *profile, const struct scope *scope,
                      struct delta_base *base)
{
    sample_list samples = gather(profile, scope);

    delta_base_advance(base, profile, &samples, true);
    array_free(&samples);
}

// The profile without the notes and losses of what is out of scope. Only those two arrays are its
// own.
static struct profile make_view(const struct profile *profile, const struct scope *scope)
{
    struct profile view = *profile;

    view.notes = (__typeof__(view.notes)){0};
    array_for_each (note, &profile->notes)
        if (note->process == PROFILE_NONE || scope_has_process(scope, profile, note->process))
            *array_push(&view.notes) = *note;

    view.heaps = (__typeof__(view.heaps)){0};
    for (uint32_t i = 0; i < profile->heaps.count; i++) {
        struct profile_heap *heap = array_push(&view.heaps);
        if (scope_has_heap(scope, profile, i))
            *heap = profile->heaps.items[i];
    }
    return view;
}

int scrape_pprof(FILE *stream, const struct profile *profile, const struct scope *scope,
                 enum pprof_type default_type, struct delta_base *base, uint64_t duration)
{
    sample_list samples = gather(profile, scope);
    struct profile view = make_view(profile, scope);

    if (duration)
        delta_base_advance(base, profile, &samples, true);
    int result = pprof_write(
        stream, &view,
        &(struct pprof_content){samples.items, samples.count, default_type, .duration = duration});

    array_free(&view.notes);
    array_free(&view.heaps);
    array_free(&samples);
    return result;
}

// The glob that matches this text alone. The caller frees it.
static char *quote_glob(const char *text)
{
    char *glob = memory_zeroed(strlen(text) + 1, 2);

    for (char *next = glob; *text; text++) {
        if (strchr("*?[\\", *text))
            *next++ = '\\';
        *next++ = *text;
    }
    return glob;
}

int scrape_html(FILE *stream, const struct profile *profile, const struct scope *scope)
{
    char *glob = scope->heap ? quote_glob(scope->heap) : NULL;
    struct query query = {0};
    struct selection selection;
    struct error error;

    if (glob)
        *array_push(&query.heaps) = glob;
    for (uint32_t i = 0; i < profile->processes.count && (scope->pid || scope->name); i++)
        if (scope_has_process(scope, profile, i))
            *array_push(&query.pids) = profile->processes.items[i].pid;

    int result = selection_make(&selection, profile, &query, &error);
    if (result == 0)
        result = FORMATS[FORMAT_HTML].write(stream, &selection);

    selection_free(&selection);
    array_free(&query.heaps);
    array_free(&query.pids);
    free(glob);
    return result;
}
