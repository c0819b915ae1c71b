/* Each test file is a program: it defines add_tests, and support/main.c runs them. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
