#include "daemon/report/shared/answer_wording.h"

#include <ctype.h>

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/wording.h"

char *wording_question(const struct answer *answer)
{
    static const char *const titles[QUESTION_COUNT] = {
        [QUESTION_LEAKED] = "Leaked",
        [QUESTION_GROWTH] = "Leak suspects",
        [QUESTION_NEVER_FREED] = "Never freed",
        [QUESTION_ALLOCATED] = "Allocated",
        [QUESTION_CHURN] = "Churn",
    };

    if (answer->question != QUESTION_MOST)
        return memory_copy_text(titles[answer->question]);

    char *title = wording_metric(answer->selection, answer->selection->metric);
    title[0] = (char)toupper((unsigned char)title[0]);
    return title;
}

const char *wording_metric_for_more(const struct answer *answer)
{
    switch (answer->question) {
    case QUESTION_LEAKED:
        return derivation_name(DERIVED_LEAKED);
    case QUESTION_MOST:
        return metric_name(answer->selection->metric);
    case QUESTION_ALLOCATED:
    case QUESTION_CHURN:
        return metric_name(METRIC_ALLOCATED);
    default:
        return metric_name(METRIC_LIVE);
    }
}

char *wording_command_for_more(const struct query *query, const char *metric)
{
    if (!query->file)
        return memory_format("--metric %s", metric);

    char *file = phrase_quote(query->file);
    char *filters = filter_describe(query);
    char *text = memory_format("heaptap report %s --metric %s", file, metric);

    array_for_each (pid, &query->pids)
        phrase_add(&text, " ", "--pid %u", *pid);
    if (*filters)
        phrase_add(&text, " ", "%s", filters);
    free(filters);
    free(file);
    return text;
}

char *wording_course(const struct selected_heap *heap, const struct leak_suspect *suspect)
{
    char *text = memory_format(
        "%s at %s, %s at %s", units_bytes(suspect->points[suspect->onset]).text,
        units_time(suspect->from).text, units_bytes(suspect->points[GROWTH_LEVELS - 1]).text,
        units_time(suspect->to).text);

    if (suspect->processes > 1)
        phrase_add(&text, " ", "in %u processes, fastest in pid %u", suspect->processes,
                   suspect->process->pid);
    else if (heap->parts.count > 1)
        phrase_add(&text, " ", "in pid %u", suspect->process->pid);
    if (suspect->is_freed_later)
        phrase_add(&text, ", ", "then freed");
    return text;
}

char *wording_churn(const struct churn_site *site)
{
    return memory_format("%s on average, most freed within %s", units_bytes(site->mean_size).text,
                         wording_lifetime(site->median_lifetime));
}
