#include "daemon/fleet/http/scrape.h"

#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/fleet/shared/clock.h"
#include "daemon/report/formats.h"

static sample_list gather(const struct profile *profile, const struct scope *scope)
{
    bool *is_picked = memory_zeroed(profile->heaps.count + 1, sizeof *is_picked);
    sample_list samples = {0};

    for (uint32_t heap = 0; heap < profile->heaps.count; heap++)
        is_picked[heap] = scope_has_heap(scope, profile, heap);
    samples_gather(&samples, profile, is_picked, scope->pid != 0);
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

static int write_unfolded(struct memory_stream *body, const struct profile *profile,
                          const struct scope *scope, const struct pprof_content *content)
{
    struct profile view = make_view(profile, scope);
    int result = pprof_write(memory_stream_open(body), &view, content);

    array_free(&view.notes);
    array_free(&view.heaps);
    return result;
}

int scrape_pprof(struct memory_stream *body, struct profile *profile, const struct scope *scope,
                 struct scrape_form form)
{
    sample_list samples = gather(profile, scope);
    struct pprof_content content = {samples.items, samples.count, form.default_type,
                                    .time = clock_time_of_day(form.time),
                                    .duration = form.duration};
    struct fold_limits limits = {FOLD_MOST_BYTES, form.tags, scope_hash(scope)};

    if (form.base)
        delta_base_advance(form.base, profile, &samples, form.subtracts_inuse);
    int result = form.tags ? fold_write(body, profile, &content, limits)
                           : write_unfolded(body, profile, scope, &content);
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

// A name is not given as its pids, since a query for a pid shows what it held at its end.
static void exclude_other_names(struct query *query, const struct profile *profile,
                                const char *name)
{
    bool *is_known = memory_zeroed(profile->strings.count, sizeof *is_known);

    array_for_each (process, &profile->processes) {
        const char *text = profile_text(profile, process->name);
        if (!is_known[process->name] && strcmp(text, name) != 0)
            *array_push(&query->excluded_processes) = quote_glob(text);
        is_known[process->name] = true;
    }
    free(is_known);
}

int scrape_html(struct memory_stream *body, const struct profile *profile,
                const struct scope *scope)
{
    char *glob = scope->heap ? quote_glob(scope->heap) : NULL;
    struct query query = {.with_totals = true};
    struct selection selection;
    struct error error;

    if (glob)
        *array_push(&query.heaps) = glob;
    if (scope->pid)
        *array_push(&query.pids) = scope->pid;
    if (scope->name)
        exclude_other_names(&query, profile, scope->name);

    int result = selection_make(&selection, profile, &query, &error);
    if (result == 0)
        result = FORMATS[FORMAT_HTML].write(memory_stream_open(body), &selection);

    selection_free(&selection);
    array_for_each (name, &query.excluded_processes)
        free((char *)*name);
    array_free(&query.excluded_processes);
    array_free(&query.heaps);
    array_free(&query.pids);
    free(glob);
    return result;
}
