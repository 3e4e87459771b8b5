// A profile as one page that needs nothing else: the files of viewer/, and the selection as JSON.
// viewer/data.js describes that JSON.
#include <string.h>

#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"
#include "daemon/report/formats.h"
#include "daemon/report/html/answers.h"
#include "daemon/report/html/document.h"
#include "daemon/report/html/sites.h"

static void write_metrics(FILE *stream, const struct selection *selection)
{
    size_t written = 0;

    html_string(stream, ",\"metric\":", metric_name(selection->metric));
    html_string(stream, ",\"unit\":", selection->query->in_blocks ? "blocks" : "bytes");
    fputs(",\"metrics\":{", stream);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (metric != selection->metric && !selection_has(selection, metric))
            continue;
        html_string(stream, html_comma(written++), metric_name(metric));
        html_string_and_free(stream, ":", wording_metric(selection, metric));
    }
    fputc('}', stream);
}

static void write_processes(FILE *stream, const struct profile *profile)
{
    fputs(",\"processes\":[", stream);
    array_for_each (process, &profile->processes)
        html_string_and_free(
            stream, html_comma(process != profile->processes.items),
            memory_format("%s (pid %u)", profile_text(profile, process->name), process->pid));
    fputc(']', stream);
}

static void write_parts(FILE *stream, const struct selected_heap *heap)
{
    fputs(",\"parts\":[", stream);
    array_for_each (part, &heap->parts) {
        fprintf(stream, "%s{\"process\":%u", html_comma(part != heap->parts.items),
                part->heap->process);
        html_time(stream, ",\"peakTime\":", part->heap->peak_time);
        html_amount(stream, ",\"capacity\":", (double)part->heap->capacity);
        html_amount(stream, ",\"peakCapacity\":", (double)part->heap->peak_capacity);
        fputc('}', stream);
    }
    fputc(']', stream);
}

static void write_heap(FILE *stream, const struct selection *selection,
                       const struct selected_heap *heap)
{
    static const struct tally one_block = {.bytes = 1, .blocks = 1, .samples = 1};
    struct units_text doubt = wording_uncertainty(selection, heap, &one_block, false);
    notice_list notices = {0};

    html_string(stream, "{\"name\":", heap->name);
    html_string_and_free(stream, ",\"sampling\":", wording_sampling(heap));
    html_string(stream, ",\"precision\":", strchr(doubt.text, '%') ? "sampled" : doubt.text);
    html_amount(stream, ",\"unseen\":", selection_unseen_bytes(heap));
    notices_of_heap(&notices, selection, heap);
    html_notices(stream, &notices, false);
    notices_free(&notices);
    write_parts(stream, heap);
    html_answers_write(stream, selection, heap);
    fputc('}', stream);
}

int html_write(FILE *stream, const struct selection *selection)
{
    notice_list notices = {0};

    html_begin(stream, wording_subject(selection));
    html_string(stream, "{\"isDiff\":false,\"subject\":", wording_subject(selection));
    html_string_and_free(stream, ",\"circumstances\":", wording_circumstances(selection));
    write_metrics(stream, selection);
    write_processes(stream, selection->profile);
    notices_of_profile(&notices, selection);
    html_notices(stream, &notices, false);
    notices_free(&notices);

    fputs(",\"heaps\":[", stream);
    array_for_each (heap, &selection->heaps) {
        fputs(heap == selection->heaps.items ? "\n" : ",\n", stream);
        write_heap(stream, selection, heap);
    }
    fputc(']', stream);

    int result = html_sites_write(stream, selection);
    fputc('}', stream);
    html_end(stream);
    return result;
}
