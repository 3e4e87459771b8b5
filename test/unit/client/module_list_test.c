// The search for old glibcs also works on those that have _dl_find_object(), which is its oracle.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/base/system.h"
#include "client/loader/module_list.h"
#include "test/unit/model.h"

static void *function_of(void *plugin)
{
    return dlsym(plugin, "parent_of_plugin");
}

static bool agrees_with_loader(const void *address)
{
    struct loaded_module found, expected;

    return module_list_find(address, NULL, &found) && module_find(address, &expected) &&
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
    ck_assert(!module_list_find(&module, NULL, &module));
    dlclose(plugin);
    ck_assert(!module_list_find(function, NULL, &module));
}

// dlclose() unmaps a module before it takes it off the list.
START_TEST(a_module_that_is_half_unloaded_is_not_read)
{
    void *function = function_of(dlopen(PLUGIN, RTLD_NOW));
    struct loaded_module module;

    ck_assert(module_list_find(function, NULL, &module));
    _r_debug.r_state = RT_DELETE;
    bool is_found_before = module_list_find(function, NULL, &module);
    mprotect((void *)module.start, 1, PROT_NONE);
    bool is_found_after = module_list_find(function, NULL, &module);
    mprotect((void *)module.start, 1, PROT_READ | PROT_EXEC);
    _r_debug.r_state = RT_CONSISTENT;
    ck_assert(is_found_before && !is_found_after);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void become_threaded(void)
{
    pthread_t thread;

    ck_assert(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
    pthread_join(thread, NULL);
}

// This is what a search meets if another thread's dlclose() frees the entry that it is about to
// read.
START_TEST(an_entry_whose_memory_is_gone_is_not_touched)
{
    void *function = function_of(dlopen(PLUGIN, RTLD_NOW));
    struct loaded_module module;
    struct link_map *last = _r_debug.r_map;

    become_threaded();
    while (last->l_next)
        last = last->l_next;
    last->l_next = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool is_stack_found = module_list_find(&module, NULL, &module);
    bool is_plugin_found = agrees_with_loader(function);
    last->l_next = NULL;
    ck_assert(!is_stack_found && is_plugin_found);
}

START_TEST(an_answer_is_kept_only_while_the_list_stays_as_it_was)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    void *function = function_of(plugin);
    struct loaded_module module;

    become_threaded();
    ck_assert(agrees_with_loader(function));
    system_set_forbidden_calls(calls_matching(SYS_process_vm_readv, (long[4]){0}));
    ck_assert(agrees_with_loader(function));
    ck_assert(agrees_with_loader(getppid));
    system_set_forbidden_calls(0);

    dlclose(plugin);
    ck_assert(!module_list_find(function, NULL, &module));
    ck_assert(agrees_with_loader(function_of(dlopen(PLUGIN, RTLD_NOW))));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_kind_of_module_is_found_while_it_is_loaded);
    tcase_add_test(tests, a_module_that_is_half_unloaded_is_not_read);
    tcase_add_test(tests, an_entry_whose_memory_is_gone_is_not_touched);
    tcase_add_test(tests, an_answer_is_kept_only_while_the_list_stays_as_it_was);
}
