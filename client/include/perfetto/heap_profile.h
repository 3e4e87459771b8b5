/* Lets a program written for Perfetto's heapprofd build unchanged. */
#include <heaptap/heap_profile.h>
