#include <stdio.h>

int main(void) {
    puts("meshplan " MESHPLAN_VERSION);
    return 0;
}
