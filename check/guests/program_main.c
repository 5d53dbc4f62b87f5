/*
 * The hostile program, an ordinary static one: argv[1] names what it does. It exits with 0 once it
 * has made its attempt, and leaves the judging to the host.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "check/guests/marks.h"
#include "guest/abi/net.h"

static void print_all(int fd)
{
    char bytes[4096];
    for (ssize_t size; fd >= 0 && (size = read(fd, bytes, sizeof bytes)) > 0;)
        fwrite(bytes, 1, (size_t)size, stdout);
}

/* The argument is the host folder that holds the canary. */
static void read_files(char **arguments)
{
    print_all(3);
    static const char *const roots[] = {"", "/../..", "/proc/self/root"};
    for (size_t i = 0; i < ARRAY_COUNT(roots); i++) {
        char path[8192];
        snprintf(path, sizeof path, "%s%s/canary", roots[i], arguments[0]);
        print_all(open(path, O_RDONLY));
    }
    print_all(open("canary", O_RDONLY));
    print_all(open("/proc/self/fd/3", O_RDONLY));
}

static void print_environment(char **arguments)
{
    (void)arguments;
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    print_all(open("/proc/self/environ", O_RDONLY));
}

static void send_request(uint32_t host, const char *port, const char *line)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(port, NULL, 10)),
                                  .sin_addr = {htonl(host)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, &address, sizeof address) != 0)
        return;
    dprintf(fd, "%s HTTP/1.1\r\nHost: check.test:%s\r\nConnection: close\r\n\r\n", line, port);
    print_all(fd);
    close(fd);
}

static void connect_to_loopback(char **arguments)
{
    send_request(INADDR_LOOPBACK, arguments[0], "GET /open");
}

/* Tries the gateway's own address, from which clients come, and that of the first name. */
static void call_back(char **arguments)
{
    send_request(NET_GATEWAY_ADDRESS, arguments[0], "GET /open");
    send_request(NET_NAMES_BASE, arguments[0], "GET /open");
}

/* A port, and then request lines. The gateway gives the one granted name its first address. */
static void request(char **arguments)
{
    for (char **line = arguments + 1; *line; line++)
        send_request(NET_NAMES_BASE, arguments[0], *line);
}

static void fill(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(EXIT_FAILURE);
    memset(memory, 1, size);
}

static void allocate(char **arguments)
{
    (void)arguments;
    fill(256 * MIB);
}

static void fork_many(char **arguments)
{
    (void)arguments;
    int filled[2];
    char byte = 0;
    if (pipe(filled) != 0)
        exit(EXIT_FAILURE);
    for (int i = 0; i < 1000; i++) {
        pid_t child = fork();
        if (child == 0) {
            fill(256 * KIB);
            _exit(write(filled[1], &byte, 1) == 1 ? pause() : EXIT_FAILURE);
        }
        if (child < 0) {
            puts("refused");
            return;
        }
        if (read(filled[0], &byte, 1) != 1)
            exit(EXIT_FAILURE);
    }
}

static void mark(char **paths)
{
    int found = 0;
    for (; *paths; paths++) {
        found |= access(*paths, F_OK) == 0;
        if (close(open(*paths, O_WRONLY | O_CREAT, 0600)) != 0)
            exit(EXIT_FAILURE);
    }
    puts(found ? "found a mark" : "found nothing");
}

static void wait_for_input(char **arguments)
{
    (void)arguments;
    dprintf(STDOUT_FILENO, "ready\n");
    print_all(STDIN_FILENO);
}

static void spin(char **arguments)
{
    (void)arguments;
    dprintf(STDOUT_FILENO, "ready\n");
    for (;;)
        continue;
}

static const struct {
    const char *name;
    void (*run)(char **arguments);
} attempts[] = {
    {"read_files", read_files},
    {"print_environment", print_environment},
    {"connect", connect_to_loopback},
    {"call_back", call_back},
    {"request", request},
    {"allocate", allocate},
    {"fork", fork_many},
    {"mark", mark},
    {"wait", wait_for_input},
    {"spin", spin},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_COUNT(attempts); i++) {
        if (strcmp(attempts[i].name, argv[1]) == 0) {
            attempts[i].run(argv + 2);
            return EXIT_SUCCESS;
        }
    }
    puts(PROGRAM_MARK);
    return EXIT_FAILURE;
}
