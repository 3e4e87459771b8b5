#include "daemon/report/shared/growth_wording.h"

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/base/units.h"

enum { NAMED_TURNOVER = 2, NAMED_UNDECIDED = 4 };

// "the process's memory is flat at 61.0 MiB"
static void add_memory(char **text, const char *separator, const struct trends *trends)
{
    const struct late_memory *memory = &trends->late;

    if (trends->tree.selection->processes.count > 1)
        phrase_add(text, separator, "the memory of pid %u", memory->process->pid);
    else
        phrase_add(text, separator, "the process's memory");

    if (memory->before == 0)
        phrase_add(text, " ", "is unknown");
    else if (memory->is_flat)
        phrase_add(text, " ", "is flat at %s", units_bytes(memory->after).text);
    else
        phrase_add(text, " ", "went from %s to %s", units_bytes(memory->before).text,
                   units_bytes(memory->after).text);
}

char *wording_no_suspects(const struct trends *trends)
{
    if (trends->growth_basis == TREND_NO_FREES)
        return memory_copy_text("cannot tell: this heap's frees are not known");
    if (trends->growth_basis == TREND_NO_DATA)
        return memory_copy_text("cannot tell: this profile has no snapshots");
    if (trends->growth_basis == TREND_TOO_SHORT)
        return memory_copy_text(
            "too short to tell: that takes a process that runs for at least 2 s");

    const char *verdict = "none: no site's live bytes kept rising";
    if (trends->undecided.count)
        verdict = "cannot tell growth from turnover";
    else if (trends->turnover.count)
        verdict = "none: what rose is turnover";

    char *text = memory_copy_text(verdict);
    if (trends->late.process)
        add_memory(&text, "; ", trends);
    return text;
}

// "add_entry (from store) gained 9.00 MiB, add_key (from store) 1.00 MiB, and 2 more 80.0 KiB"
static void add_gains(char **text, const struct trends *trends, const cleared_list *stacks,
                      size_t most_named)
{
    double rest = 0;

    for (size_t i = 0; i < stacks->count; i++) {
        const struct cleared_stack *stack = &stacks->items[i];
        uint32_t caller = call_tree_caller(&trends->tree, stack->node);
        if (i >= most_named) {
            rest += stack->gain;
            continue;
        }
        phrase_add(text, i ? ", " : " ", "%s",
                   call_tree_function(&trends->tree, stack->node)->short_name);
        if (caller)
            phrase_add(text, " ", "(from %s)",
                       call_tree_function(&trends->tree, caller)->short_name);
        phrase_add(text, i ? " " : " gained ", "%s", units_bytes(stack->gain).text);
    }
    if (stacks->count > most_named)
        phrase_add(text, ", ", "and %zu more %s", stacks->count - most_named,
                   units_bytes(rest).text);
    phrase_add(text, "", ".");
}

char *wording_turnover(const struct trends *trends)
{
    char *text = memory_copy_text("");

    if (trends->turnover.count) {
        phrase_add(&text, " ", "Turnover, where new blocks replaced older ones:");
        add_gains(&text, trends, &trends->turnover, NAMED_TURNOVER);
    }
    if (trends->may_hide_leak)
        phrase_add(&text, " ",
                   "A leak looks the same while it needs no new memory, and a longer session would "
                   "show it.");
    if (trends->undecided.count) {
        phrase_add(&text, " ", "Either a leak or turnover:");
        add_gains(&text, trends, &trends->undecided, NAMED_UNDECIDED);
    }
    if (trends->late.process)
        phrase_add(&text, " ",
                   "The session cannot see the frees of blocks from before it, so the live figure "
                   "rises until those are all replaced.");
    return text;
}
