// The search for old glibcs also works on those that have _dl_find_object(), which is its oracle.
#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/loader/module_list.h"
#include "test/unit/model.h"

static void *function_of(void *plugin)
{
    return dlsym(plugin, "parent_of_plugin");
}

static bool agrees_with_loader(const void *address)
{
    struct loaded_module found, expected;

    return module_list_find(address, &found) && module_find(address, &expected) &&
           found.map == expected.map && found.unwind_table == expected.unwind_table &&
           module_holds(&found, address);
}

START_TEST(each_kind_of_module_is_found_while_it_is_loaded)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    void *function = function_of(plugin);
    struct loaded_module module;

    ck_assert(agrees_with_loader(function_of));
    ck_assert(agrees_with_loader(getppid));
    ck_assert(agrees_with_loader((void *)getauxval(AT_BASE)));
    ck_assert(agrees_with_loader(function));
    ck_assert(!module_list_find(&module, &module));
    dlclose(plugin);
    ck_assert(!module_list_find(function, &module));
}

// dlclose() unmaps a module before it takes it off the list.
START_TEST(a_module_that_is_half_unloaded_is_not_read)
{
    void *function = function_of(dlopen(PLUGIN, RTLD_NOW));
    struct loaded_module module;

    ck_assert(module_list_find(function, &module));
    _r_debug.r_state = RT_DELETE;
    bool is_found_before = module_list_find(function, &module);
    mprotect((void *)module.start, 1, PROT_NONE);
    bool is_found_after = module_list_find(function, &module);
    mprotect((void *)module.start, 1, PROT_READ | PROT_EXEC);
    _r_debug.r_state = RT_CONSISTENT;
    ck_assert(is_found_before && !is_found_after);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_kind_of_module_is_found_while_it_is_loaded);
    tcase_add_test(tests, a_module_that_is_half_unloaded_is_not_read);
}
