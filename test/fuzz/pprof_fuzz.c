// An input is a pprof file. The reader takes one that is not gzipped, so mutations reach its
// fields.
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_load(bytes, size);
    return 0;
}
