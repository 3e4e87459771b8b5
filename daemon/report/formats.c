#include "daemon/report/formats.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/profile/foreign/pprof_reader.h"
#include "daemon/profile/recording.h"
#include "daemon/report/export/export.h"
#include "daemon/report/export/pprof.h"
#include "daemon/report/html/html.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/svg/svg.h"
#include "daemon/report/text/text.h"

typedef ARRAY(struct pprof_sample) sample_list;
typedef ARRAY(char *) comment_list;

static void gather_samples(sample_list *samples, const struct selection *selection,
                           const struct heap_part *part, enum metric inuse_metric)
{
    array_for_each (site, &part->sites) {
        const struct tally *allocated = selection_tally(selection, *site, METRIC_ALLOCATED);
        const struct tally *inuse = selection_tally(selection, *site, inuse_metric);
        *array_push(samples) = (struct pprof_sample){*site, allocated->bytes, allocated->blocks,
                                                     inuse->bytes, inuse->blocks};
    }
}

static enum pprof_type default_type(const struct selection *selection)
{
    if (selection->metric == METRIC_ALLOCATED)
        return selection->query->in_blocks ? PPROF_ALLOC_OBJECTS : PPROF_ALLOC_SPACE;
    return selection->query->in_blocks ? PPROF_INUSE_OBJECTS : PPROF_INUSE_SPACE;
}

// The writer says by itself what was lost, and repeats the profile's notes.
static void gather_comments(comment_list *comments, const struct selection *selection)
{
    notice_list notices = notices_of_processes(selection->profile);

    notices_append(&notices, notices_of_heaps(selection), NULL);
    array_for_each (notice, &notices)
        if (!notice->is_loss)
            *array_push(comments) = memory_format(PPROF_NOTE_PREFIX "%s", notice->text);
    notices_free(&notices);

    notices = notices_of_unseen_memory(selection);
    array_for_each (notice, &notices)
        *array_push(comments) = memory_format(PPROF_LOSS_PREFIX "%s", notice->text);
    notices_free(&notices);

    if (selection->derived)
        *array_push(comments) = wording_derived(selection);
    if (selection->metric == METRIC_PEAK && selection->processes.count > 1)
        *array_push(comments) = memory_copy_text("each process is at its own peak, and pprof adds "
                                                 "them up; pick one with -tagfocus=pid=PID");
}

static int write_pprof(FILE *stream, const struct selection *selection)
{
    struct selection shown = *selection;
    comment_list comments = {0};
    sample_list samples = {0};

    // Readers of pprof take "inuse" to mean live, so it is the peak only on request.
    if (!shown.query->has_metric && selection_has(&shown, METRIC_LIVE))
        shown.metric = METRIC_LIVE;
    bool is_peak = shown.metric == METRIC_PEAK;

    array_for_each (heap, &shown.heaps)
        array_for_each (part, &heap->parts)
            if (!is_peak || !heap->lacks_frees)
                gather_samples(&samples, &shown, part, is_peak ? METRIC_PEAK : METRIC_LIVE);
    gather_comments(&comments, &shown);

    struct pprof_content content = {
        .samples = samples.items,
        .sample_count = samples.count,
        .default_type = default_type(&shown),
        .inuse_is_peak = is_peak,
        .lacks_inuse = shown.lacks_frees,
        .only_type = shown.derived ? derivation_name(shown.query->derivation) : NULL,
        .comments = (const char *const *)comments.items,
        .comment_count = comments.count,
    };
    int result = pprof_write(stream, shown.profile, &content);

    array_for_each (comment, &comments)
        free(*comment);
    array_free(&comments);
    array_free(&samples);
    return result;
}

static int write_recording(FILE *stream, const struct selection *selection)
{
    if (fflush(stream) != 0)
        return -errno;

    struct recording_writer *writer = recording_writer_create(fileno(stream));
    int result = recording_write(writer, selection->profile, RECORDING_WHOLE);
    recording_writer_destroy(writer);
    return result;
}

const struct format FORMATS[FORMAT_COUNT] = {
    [FORMAT_TEXT] = {"text", ".txt", false, text_write, text_write_diff},
    [FORMAT_HTML] = {"html", ".html", false, html_write, html_write_diff},
    [FORMAT_SVG] = {"svg", ".svg", false, svg_write, svg_write_diff},
    [FORMAT_FOLDED] = {"folded", ".folded", false, folded_write},
    [FORMAT_PPROF] = {"pprof", ".pb.gz", true, write_pprof},
    [FORMAT_RECORDING] = {"heaptap", ".heaptap", true, write_recording},
    [FORMAT_JSON] = {"json", ".json", false, json_write},
    [FORMAT_PERFETTO] = {"perfetto", ".pftrace", true, perfetto_write},
};

const struct format *format_named(const char *name)
{
    for (const struct format *format = FORMATS; format < FORMATS + FORMAT_COUNT; format++)
        if (strcasecmp(name, format->name) == 0)
            return format;
    return NULL;
}

const struct format *format_of_path(const char *path)
{
    size_t length = strlen(path);

    for (const struct format *format = FORMATS; format < FORMATS + FORMAT_COUNT; format++) {
        size_t tail = strlen(format->extension);
        if (length >= tail && strcasecmp(path + length - tail, format->extension) == 0)
            return format;
    }
    return NULL;
}

char *formats_list(bool as_extensions)
{
    char *list = memory_copy_text("");

    for (size_t i = 0; i < FORMAT_COUNT; i++)
        phrase_add(&list, i + 1 < FORMAT_COUNT ? ", " : " or ", "%s",
                   as_extensions ? FORMATS[i].extension : FORMATS[i].name);
    return list;
}
