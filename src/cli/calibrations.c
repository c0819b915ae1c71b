#include "cli/command.h"

const Command calibrations_command = {.name = "calibrations"};
