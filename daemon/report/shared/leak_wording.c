#include "daemon/report/shared/leak_wording.h"

#include <string.h>

#include "daemon/analysis/select/scan_view.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/wording.h"

// A share of a suspect's bytes is not worth a percentage beyond these.
static const double LEAST_PERCENT = 0.5, MOST_PERCENT = 99.5;

char *wording_scan(const struct selection *selection)
{
    const struct derived *derived = selection->derived;
    char *text = memory_copy_text(selection->query->derivation == DERIVED_LEAKED ? "unreachable"
                                                                                 : "reachable");

    phrase_add(&text, " ", "at %s",
               derived->scans.is_at_exit ? "exit" : units_time(derived->time).text);
    if (derived->scans.count > 1)
        phrase_add(&text, ", ", "in %zu processes", derived->scans.count);
    return text;
}

char *wording_scan_total(const struct selection *selection)
{
    const struct selected_heap *heap = &selection->heaps.items[0];
    const struct scan_choice *scans = &selection->derived->scans;

    if (heap->has_figures)
        return memory_copy_text(
            wording_amount(&heap->totals[METRIC_LIVE], selection->query->in_blocks).text);
    if (scans->unknown)
        return memory_copy_text("unknown");
    bool is_sure = !heap->is_sampled && !heap->has_losses && !scans->is_lower_bound;
    return memory_copy_text(is_sure ? "nothing" : "none found");
}

char *wording_scan_group(const char *label)
{
    if (strcmp(label, LOST_LABEL) == 0)
        return memory_copy_text("Lost: nothing points to them");
    if (strcmp(label, LOST_WITH_OWNER_LABEL) == 0)
        return memory_copy_text("Lost with their owner: only lost blocks point to them");
    return strlen(label) > strlen("[h]")
               ? memory_format("H%.*s", (int)(strlen(label) - strlen("[h]")), label + strlen("[h"))
               : memory_copy_text(label);
}

static void add_share(char **text, double percent, const char *what, const char *root)
{
    if (percent >= MOST_PERCENT)
        phrase_add(text, ", ", "%s%s", what, root);
    else if (percent >= LEAST_PERCENT)
        phrase_add(text, ", ", "%.0f%% %s%s", percent, what, root);
}

char *wording_reach(const struct profile *profile, const struct reach *reach)
{
    char *text = memory_copy_text("");

    add_share(&text, percent_of(reach->lost, reach->bytes), "unreachable", "");
    if (reach->root) {
        char *root = scan_describe_root(profile, reach->root);
        add_share(&text, percent_of(reach->held, reach->bytes), "held by ", root);
        free(root);
    }
    return text;
}
