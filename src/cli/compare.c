#include "cli/command.h"

const Command compare_command = {.name = "compare"};
