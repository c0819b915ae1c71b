#include "http/handler.h"

const Route schedule_routes[] = {
    {0},
};
