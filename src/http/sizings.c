#include "http/handler.h"

const Route sizing_routes[] = {
    {0},
};
