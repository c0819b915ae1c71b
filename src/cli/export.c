#include "cli/command.h"

const Command export_command = {.name = "export"};
