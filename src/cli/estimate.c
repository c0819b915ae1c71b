#include "cli/command.h"

const Command estimate_command = {.name = "estimate"};
