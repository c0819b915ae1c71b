#include "cli/command.h"

const Command models_command = {.name = "models"};
