#include "http/handler.h"

const Route hccl_routes[] = {
    {0},
};
