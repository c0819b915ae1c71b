#include "http/handler.h"

const Route dashboard_routes[] = {
    {0},
};
