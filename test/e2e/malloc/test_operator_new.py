"""C++ allocation through the malloc shim."""

import pytest

from harness import compile_program, record

FLAGS = ["-std=c++17", "-fsized-deallocation"]


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []),
    ("g++", ["-static-libstdc++"]),
    ("clang++", []),
])
def test_every_form_of_new_and_delete_counts_once_and_fails_as_it_should(compiler, flags):
    profile = record(compile_program("every_new.cc", *FLAGS, *flags, compiler=compiler))

    assert profile.stdout == "throw throw null null throw throw null null handled 8\n"
    assert profile.total("paired", "alloc_objects") == 12
    assert profile.total("paired", "alloc_space") == 12 * 1024
    assert profile.total("paired", "inuse_objects") == 0
    assert profile.total("leaked", "inuse_objects") == 8
    assert profile.total("leaked", "inuse_space") == 8 * 1024
