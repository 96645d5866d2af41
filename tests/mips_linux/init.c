// The guest's first process. Each line of /work/jobs is a name and a command, which runs in /results.
// Its output and status go to NAME.out, .err and .status there. That folder then goes to memory
// that Linux was told to leave alone, and that the host sees as a file.
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void redirect(int descriptor, const char *name, const char *ending)
{
    char path[256];
    snprintf(path, sizeof path, "%s.%s", name, ending);
    int file = open(path, O_WRONLY | O_CREAT, 0666);
    if (dup2(file, descriptor) < 0 || close(file))
        err(1, "%s", path);
}

static void run(char *line)
{
    char *name = strtok(line, " \n"), *words[32];
    for (int i = 0; (words[i] = strtok(0, " \n")); i++) {
    }
    warnx("%s", name);
    pid_t child = fork();
    if (child == 0) {
        redirect(STDOUT_FILENO, name, "out");
        redirect(STDERR_FILENO, name, "err");
        execv(words[0], words);
        err(127, "%s", words[0]);
    }
    int status;
    while (wait(&status) != child) {
    }
    redirect(STDOUT_FILENO, name, "status");
    dprintf(STDOUT_FILENO, "%d", WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

// Each file is a line with its name and size, and then its bytes. A line with "end" comes last.
static void hand_over(void)
{
    int memory = open("/dev/mem", O_RDWR | O_SYNC);
    char *start = mmap(0, RESULTS_BYTES, PROT_WRITE, MAP_SHARED, memory, RESULTS_AT), *at = start;
    DIR *folder = opendir(".");
    if (start == MAP_FAILED || !folder)
        err(1, "cannot hand over the results");
    struct stat file;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (stat(entry->d_name, &file) || !S_ISREG(file.st_mode))
            continue;
        if (at - start + file.st_size + 512 > RESULTS_BYTES)
            errx(1, "the results are too large");
        at += sprintf(at, "%s %ld\n", entry->d_name, (long)file.st_size);
        FILE *stream = fopen(entry->d_name, "r");
        at += fread(at, 1, file.st_size, stream);
        fclose(stream);
    }
    strcpy(at, "end\n");
}

int main(void)
{
    if (mount("", "/proc", "proc", 0, 0) || mount("", "/sys", "sysfs", 0, 0) ||
        mount("", "/dev", "devtmpfs", 0, 0) || chdir("/results"))
        err(1, "cannot start");
    FILE *jobs = fopen("/work/jobs", "re");
    for (char line[512]; fgets(line, sizeof line, jobs);)
        run(line);
    hand_over();
    // The board's reset register ends QEMU, even where the kernel has no driver for it.
    volatile unsigned *board = mmap(0, 4096, PROT_WRITE, MAP_SHARED, open("/dev/mem", O_RDWR | O_SYNC), 0x1f000000);
    board[0x500 / sizeof *board] = 0x42;
    return pause();
}
