#include "cli/command.h"

const Command serve_command = {.name = "serve"};
