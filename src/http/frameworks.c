#include "http/handler.h"

const Route framework_routes[] = {
    {0},
};
