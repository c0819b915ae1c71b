#include "http/handler.h"

const Route admission_routes[] = {
    {0},
};
