#include "cli/command.h"

const Command hccl_command = {.name = "hccl"};
