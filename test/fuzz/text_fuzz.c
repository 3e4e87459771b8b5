// An input is a profile in text: a dump of jemalloc or gperftools, or folded stacks.
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_load(bytes, size);
    return 0;
}
