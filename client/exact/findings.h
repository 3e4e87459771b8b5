// Tells of a misuse, on standard error and in the session's recording.
#pragma once

#include "client/exact/store.h"

enum finding_kind {
    FINDING_NONE,
    FINDING_DUPLICATE,
    FINDING_OVERLAP,
    FINDING_UNKNOWN_FREE,
    FINDING_DOUBLE_FREE,
    FINDING_WRONG_HEAP,
    FINDING_LEAK,
    FINDING_CALLERS_OWN,
};

struct finding {
    enum finding_kind kind;
    uint32_t heap, other_heap;
    struct heaptap_block block; // of the call that was wrong
    struct heaptap_block other; // that it clashes with
    const char *text;           // for FINDING_CALLERS_OWN
};

// Call it with no lock held.
void findings_publish(const struct finding *finding);

uint64_t findings_count(uint32_t heap);

// Lists the heap's live blocks, and then how many there are, which it returns.
int findings_check_leaks(uint32_t heap);
