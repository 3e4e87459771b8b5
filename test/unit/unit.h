// What each unit test program provides to main.c.
#pragma once

#include <check.h>

void add_tests(TCase *tests);
