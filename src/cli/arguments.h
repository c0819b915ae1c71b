/* Parsing a command's words, and describing its options. */
#pragma once

#include "cli/command.h"

typedef struct {
    const Option *option; /* NULL for an operand */
    const char *text;
} Word;

struct Arguments {
    const Command *command;
    bool help;
    int count;
    Word *words;
};

/* `words` are those after the command's name. Free the arguments whatever the status. */
Status arguments_parse(const Command *command, int count, char **words, Arguments *arguments, Problem *problem);
void arguments_free(Arguments *arguments);

void arguments_print_help(const Command *command);
