#include "cli/command.h"

const Command import_command = {.name = "import"};
