#include "common/record.h"

#include <string.h>

#include "common/text.h"

uint64_t heap_rules_choose(const struct heap_rule *rules, uint32_t count, const char *name,
                           bool is_opt_in)
{
    for (const struct heap_rule *rule = rules; count > 0; rule++, count--) {
        if (!memchr(rule->glob, '\0', sizeof rule->glob) || rule->interval > MAX_INTERVAL)
            continue;
        if (is_opt_in && rule->interval ? strcmp(rule->glob, name) == 0
                                        : text_matches(rule->glob, name))
            return rule->interval;
    }
    return 0;
}
