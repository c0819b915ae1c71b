#include "cli/command.h"

const Command devices_command = {.name = "devices"};
