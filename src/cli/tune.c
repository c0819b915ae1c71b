#include "cli/command.h"

const Command tune_command = {.name = "tune"};
