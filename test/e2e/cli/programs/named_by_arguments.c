// Registers a heap for each argument, and leaves one block in it.
#include <heaptap/heap_profile.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        AHeapProfile_reportAllocation(AHeapProfile_registerHeap(AHeapInfo_create(argv[i])), 1, 100);
}
