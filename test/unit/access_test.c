// What attaching says when it has no right to, and what it hands to a process.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/attach/access.h"
#include "daemon/attach/payload.h"
#include "daemon/base/memory.h"
#include "test/unit/unit.h"

static const struct {
    struct access_facts facts;
    const char *cause, *way_out;
} REFUSALS[] = {
    {{.ptrace_scope = 1}, "kernel.yama.ptrace_scope is 1", "sudo, or set it to 0"},
    {{.ptrace_scope = 2}, "kernel.yama.ptrace_scope is 2", "sudo, or set it to 0"},
    {{.ptrace_scope = 1, .is_root = true}, "ptrace_scope is 1", "--cap-add SYS_PTRACE"},
    {{.ptrace_scope = 3, .is_root = true, .may_trace_any = true, .may_open_any = true},
     "kernel.yama.ptrace_scope is 3",
     "start it under"},
    {{.ptrace_scope = 3, .is_other_user = true}, "ptrace_scope is 3", "start it under"},

    // Changing Yama's setting would not help with these.
    {{.ptrace_scope = 1, .is_other_user = true, .user = 33}, "another user (uid 33)", "sudo"},
    {{.ptrace_scope = 1, .is_other_group = true}, "another group", "sudo"},
    {{.ptrace_scope = 1, .is_undumpable = true}, "not dumpable", "sudo"},
    {{.ptrace_scope = 1, .has_more_capabilities = true}, "has capabilities", "sudo"},
    {{.ptrace_scope = 2, .may_trace_any = true}, "security module", "audit log"},

    {{.is_root = true, .is_other_user = true}, "another user", "CAP_SYS_PTRACE"},
    {{.may_trace_any = true, .is_other_user = true}, "CAP_DAC_OVERRIDE", "give heaptap both"},
    {{.is_root = true, .may_trace_any = true, .is_outside_user_namespace = true},
     "user namespace",
     "on the host"},
    {{0}, "security module", "audit log"},
};

START_TEST(a_refusal_names_the_cause_and_a_way_out_that_would_work)
{
    struct error error;

    ck_assert_int_eq(access_explain_refusal(&REFUSALS[_i].facts, &error), -EACCES);
    ck_assert_msg(strstr(error.text, REFUSALS[_i].cause) &&
                      strstr(error.text, REFUSALS[_i].way_out),
                  "%s", error.text);
}

START_TEST(a_process_that_has_ended_is_said_to_have)
{
    struct error error;
    siginfo_t event;
    pid_t child = fork();

    if (child == 0)
        _exit(0);
    for (int is_reaped = 0; is_reaped < 2; is_reaped++) {
        waitid(P_PID, (id_t)child, &event, WEXITED | (is_reaped ? 0 : WNOWAIT));
        ck_assert_int_eq(access_open_memory(child, &error), -ESRCH);
        ck_assert_str_eq(error.text, "it has ended");
    }
}

static off_t size_of(int fd)
{
    struct stat status;

    ck_assert_int_eq(fstat(fd, &status), 0);
    return status.st_size;
}

START_TEST(a_copy_cannot_be_changed_and_leaves_out_what_is_not_loaded)
{
    struct payload payload = {0};
    struct error error;
    int original = open("/proc/self/exe", O_RDONLY);
    Elf64_Ehdr header;

    ck_assert_int_eq(payload_add(&payload, ATTACH_FILE_PYTHON, "/proc/self/exe", &error), 0);
    ck_assert_str_eq(payload.files[0].name, "exe");
    ck_assert_uint_eq(payload.files[0].kind, ATTACH_FILE_PYTHON);

    int copy = payload.fds[0];
    ck_assert_int_lt(size_of(copy), size_of(original));
    ck_assert_int_eq(read(copy, &header, sizeof header), sizeof header);
    ck_assert_uint_eq(header.e_shnum, 0);
    ck_assert(pwrite(copy, "", 1, 0) < 0 && ftruncate(copy, 0) < 0 && ftruncate(copy, 1 << 30) < 0);

    payload_close(&payload);
    ck_assert_uint_eq(payload.count, 0);
    ck_assert_int_lt(fcntl(copy, F_GETFD), 0);
}

START_TEST(what_is_no_library_is_refused_by_name)
{
    const char *path = _i ? "/proc/self/status" : "/no/such/library.so";
    struct payload payload = {0};
    struct error error;

    ck_assert_int_eq(payload_add(&payload, ATTACH_FILE_SHIM, path, &error),
                     _i ? -ENOEXEC : -ENOENT);
    ck_assert_ptr_nonnull(strstr(error.text, path));
    ck_assert_uint_eq(payload.count, 0);
}

START_TEST(a_payload_has_room_for_only_so_many)
{
    struct payload payload = {0};
    struct error error;

    while (payload.count < MOST_ATTACH_FILES)
        ck_assert_int_eq(payload_add(&payload, ATTACH_FILE_SHIM, "/proc/self/exe", &error), 0);
    ck_assert_int_eq(payload_add(&payload, ATTACH_FILE_SHIM, "/proc/self/exe", &error), -E2BIG);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_refusal_names_the_cause_and_a_way_out_that_would_work, 0,
                        COUNT_OF(REFUSALS));
    tcase_add_test(tests, a_process_that_has_ended_is_said_to_have);
    tcase_add_test(tests, a_copy_cannot_be_changed_and_leaves_out_what_is_not_loaded);
    tcase_add_loop_test(tests, what_is_no_library_is_refused_by_name, 0, 2);
    tcase_add_test(tests, a_payload_has_room_for_only_so_many);
}
