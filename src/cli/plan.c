#include "cli/command.h"

const Command plan_command = {.name = "plan"};
