#include "cli/command.h"

const Command openapi_command = {.name = "openapi"};
