#include "http/handler.h"

const Route calibration_routes[] = {
    {0},
};
