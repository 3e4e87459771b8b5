// The checker: a driver whose error path leaks, which only a failed allocation reveals. See
// docs/checker.md.
#include <heaptap/checker.h>
#include <stdlib.h>

static void *checked_malloc(size_t size, const char *file, int line)
{
    void *block = heaptap_checker_should_fail() ? NULL : malloc(size);

    memtrack_alloc(MEMTRACK_KMALLOC, (unsigned long)block, size, file, line, 0);
    return block;
}

#define kmalloc(size) checked_malloc(size, __FILE__, __LINE__)
#define kfree(block) (MEMTRACK_FREE(MEMTRACK_KMALLOC, block), free(block))

static void probe(void)
{
    void *device = kmalloc(64);
    if (!device)
        return;

    void *queue = kmalloc(4096);
    if (!queue)
        return; // NOLINT(clang-analyzer-unix.Malloc): this is the bug

    kfree(queue);
    kfree(device);
}

int main(void)
{
    for (int i = 0; i < 10; i++)
        probe();
}
