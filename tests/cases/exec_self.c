// only: x86_64
// calls: main=2 replace=2 first_image=20 second_image=30
// unwinds: main=1 replace=1
// stack: main>first_image
// stack: main>second_image
// Calls are kept from before a failed exec, between it and a successful one, and
// from the new image. Portable, but an emulator may be unable to exec its guest.
#include <errno.h>
#include <unistd.h>

#include "case.h"

volatile int count;

KEEP void first_image(void) { count += 1; }
KEEP void second_image(void) { count += 2; }

KEEP int replace(const char *path)
{
    execl(path, path, "again", (char *)0);
    return errno;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        for (int i = 0; i < 30; i++)
            second_image();
        return count != 60;
    }
    for (int i = 0; i < 10; i++)
        first_image();
    if (replace("") != ENOENT)
        return 2;
    for (int i = 0; i < 10; i++)
        first_image();
    replace(argv[0]);
    return 3;
}
