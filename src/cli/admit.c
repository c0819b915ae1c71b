#include "cli/command.h"

const Command admit_command = {.name = "admit"};
