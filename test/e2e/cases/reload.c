// Two plugins with different stack frames are loaded in turn at the same address, and
// each is unloaded before the next. Both keep their own names and their callers.
// build: cc -O2 -g -fPIC -shared -DNAME=leak_in_a -DSIZE=11111 -DFRAME=200 $SRC -o a.so
// build: cc -O2 -g -fPIC -shared -DNAME=leak_in_b -DSIZE=22222 -DFRAME=4000 $SRC -o b.so
// build: cc -O2 -g $SRC -o case
// expect: leak_in_a inuse_space 111110
// expect: leak_in_b inuse_space 222220
// expect: call_plugin inuse_space 333330
#include <dlfcn.h>
#include <stdlib.h>

#include "site.h"

#ifdef NAME
SITE static void NAME(void)
{
    char frame[FRAME];
    keep(frame);
    keep(malloc(SIZE));
}

void (*const entry)(void) = NAME;
#else
SITE void call_plugin(void (*const *entry)(void))
{
    (*entry)();
    keep(NULL);
}

int main(void)
{
    for (int i = 0; i < 20; i++) {
        void *plugin = dlopen(i % 2 ? "./b.so" : "./a.so", RTLD_NOW);
        call_plugin(dlsym(plugin, "entry"));
        dlclose(plugin);
    }
}
#endif
