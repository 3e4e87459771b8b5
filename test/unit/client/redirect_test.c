#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "client/loader/redirect.h"
#include "test/unit/model.h"

static _Atomic int loads;

static pid_t replacement(void)
{
    return -1;
}

static uintptr_t choose(const struct reference *reference)
{
    return strcmp(reference->name, "getppid") == 0 ? (uintptr_t)replacement : reference->value;
}

static bool plan(struct redirection *redirection)
{
    redirect_references(redirection, choose);
    return true;
}

static bool plan_and_give_up(struct redirection *redirection)
{
    return !plan(redirection);
}

static pid_t call_plugin(void *plugin)
{
    return ((pid_t(*)(void))dlsym(plugin, "parent_of_plugin"))();
}

START_TEST(a_reference_in_a_read_only_page_is_redirected_unless_the_plan_fails)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    pid_t parent = getppid();

    ck_assert(!redirect(plan_and_give_up));
    ck_assert_int_eq(call_plugin(plugin), parent);
    ck_assert(redirect(plan));
    ck_assert_int_eq(call_plugin(plugin), -1);
}

static void *load_and_unload(void *unused)
{
    for (; loads < 3000; loads++) {
        void *plugin = dlopen(PLUGIN, RTLD_NOW);
        pid_t parent = call_plugin(plugin);
        expect(parent == -1 || parent > 0);
        dlclose(plugin);
    }
    return unused;
}

START_TEST(another_thread_may_load_and_unload_modules_meanwhile)
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, load_and_unload, NULL), 0);
    while (loads < 3000)
        expect(redirect(plan) && usleep(1) == 0);
    pthread_join(thread, NULL);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_reference_in_a_read_only_page_is_redirected_unless_the_plan_fails);
    tcase_add_test(tests, another_thread_may_load_and_unload_modules_meanwhile);
}
