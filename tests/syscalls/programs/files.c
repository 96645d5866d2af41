// Touches the file `data` in many ways, and has a descriptor of each common kind.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void use_file(const char *name) {
    int file = open(name, O_RDWR | O_CREAT, 0600), copy = fcntl(file, F_DUPFD, 10), ends[2];
    char byte;
    fd_set set;
    (void)!write(copy, "ab", 2);
    (void)!pread(file, &byte, 1, 0);
    (void)!pipe(ends);
    sendfile(ends[1], file, &(off_t){0}, 1);
    mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
    poll((struct pollfd[]){{ends[0], POLLIN, 0}, {file, POLLIN, 0}}, 2, 0);
    FD_ZERO(&set);
    FD_SET(copy, &set);
    select(copy + 1, NULL, &set, NULL, NULL);
    dup2(ends[0], copy);
    access(name, X_OK);
    mkdir(name, 0700);
    (void)!link(name, "second");
    unlink("second");
    close(file);
    unlink(name);
}

static void connect_to_self(struct sockaddr *address, socklen_t size, int type) {
    int server = socket(address->sa_family, type, 0), client = socket(address->sa_family, type, 0);
    if (bind(server, address, size) || getsockname(server, address, &size))
        return;
    listen(server, 1);
    if (connect(client, address, size) == 0 && type == SOCK_STREAM)
        fsync(accept(server, NULL, NULL));
    fsync(client);
}

int main(void) {
    use_file("data");
    use_file("odd <\"name\">\n");
    close(eventfd(0, 0));
    for (int type = SOCK_STREAM; type <= SOCK_DGRAM; type++) {
        struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
        connect_to_self((struct sockaddr *)&loopback, sizeof loopback, type);
    }
    struct sockaddr_un door = {AF_UNIX, "door"};
    connect_to_self((struct sockaddr *)&door, sizeof door, SOCK_STREAM);
    return unlink("door");
}
