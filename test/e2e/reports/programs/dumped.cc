// Keeps blocks of three sizes, and frees others, for another profiler to see. With SAMPLE it writes
// tcmalloc's sample of the heap to standard output. With SHIFT its calls lie elsewhere.
#include <csignal>
#include <cstdio>
#include <cstdlib>

#ifdef SAMPLE
#include <gperftools/malloc_extension.h>
#endif

static void *volatile kept;

extern "C" {

[[gnu::noinline]] static void keep_large()
{
#ifdef SHIFT
    kept = nullptr;
#endif
    kept = malloc(4 << 20);
}

[[gnu::noinline]] static void keep_small(long count)
{
    for (long i = 0; i < count; i++)
        kept = new char[128];
}

[[gnu::noinline]] static void keep_in_handler(int /*signal*/)
{
    kept = calloc(1, 1 << 20);
}

[[gnu::noinline]] static void pass_through()
{
    for (int i = 0; i < 1000; i++)
        free(kept = malloc(4096));
}
}

int main(int argc, char **argv)
{
#ifdef SAMPLE
    free(kept = malloc(32 << 20)); // tcmalloc takes its first sample after 16 MiB
#endif
    keep_large();
    keep_small(argc > 1 ? strtol(argv[1], nullptr, 10) : 10000);
    pass_through();
    signal(SIGUSR1, keep_in_handler);
    raise(SIGUSR1);
#ifdef SAMPLE
    std::string sample;
    MallocExtension::instance()->GetHeapSample(&sample);
    fputs(sample.c_str(), stdout);
#endif
    return 0;
}
