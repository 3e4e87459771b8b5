// Calls a library once, and at once puts another file in its place.
#include <stdio.h>

void *library_export(size_t size);

int main(void)
{
    return !library_export(4242) || rename("other.so", "libnamed.so") != 0;
}
