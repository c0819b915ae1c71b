#include "cli/command.h"

const Command schedule_command = {.name = "schedule"};
