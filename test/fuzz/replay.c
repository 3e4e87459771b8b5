// Runs a fuzz target without libFuzzer, on the files that its arguments match as globs.
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/base/memory.h"
#include "test/fuzz/fuzz.h"

static void replay(const char *path)
{
    FILE *file = fopen(path, "re");
    struct stat status;

    fprintf(stderr, "%s\n", path);
    REQUIRE(file && fstat(fileno(file), &status) == 0);

    size_t size = (size_t)status.st_size;
    uint8_t *bytes = memory_zeroed(size, 1);
    REQUIRE(fread(bytes, 1, size, file) == size);
    fclose(file);
    LLVMFuzzerTestOneInput(bytes, size);
    free(bytes);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        glob_t found;
        if (glob(argv[i], 0, NULL, &found) != 0)
            fuzz_fail(argv[i], "no file matches");
        for (size_t j = 0; j < found.gl_pathc; j++)
            replay(found.gl_pathv[j]);
        globfree(&found);
    }
    return 0;
}
