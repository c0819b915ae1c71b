#include "cli/command.h"

const Command calibrate_command = {.name = "calibrate"};
