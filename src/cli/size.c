#include "cli/command.h"

const Command size_command = {.name = "size"};
