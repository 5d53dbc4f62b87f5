/*
 * What the host's kernel alone charges for a `tcp` grant's path. It is a client of stream.c's
 * server whose bytes pass through two more processes, in packets of 64 KiB, as they pass through
 * the broker and the gateway. There is no guest, and nothing looks at them.
 *
 *   relays down|up BYTES PORT
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define RELAYS      2
#define PACKET_SIZE 65536
#define BUFFER_SIZE (512 * 1024)

/* Either descriptor may be -1: the bytes then come from nowhere, or go nowhere. */
static void move(int from, int to, long total)
{
    static _Alignas(4096) char room[PACKET_SIZE];

    while (total > 0) {
        ssize_t size = MIN(total, PACKET_SIZE);
        if (from >= 0)
            size = read(from, room, (size_t)size);
        if (size <= 0 || (to >= 0 && write(to, room, (size_t)size) != size))
            errx(1, "the stream broke off with %ld bytes left", total);
        total -= size;
    }
}

/* Starts a process that relays to or from `outer`, and returns the way to that process. */
static int add_relay(int outer, bool is_download, long total)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        err(1, "socketpair");
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){BUFFER_SIZE}, sizeof(int));

    if (fork() == 0) {
        close(ends[1]);
        move(is_download ? outer : ends[0], is_download ? ends[0] : outer, total);
        _exit(0);
    }
    close(ends[0]);
    return ends[1];
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: relays down|up BYTES PORT");
    bool is_download = argv[1][0] == 'd';
    long total = strtol(argv[2], NULL, 10);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(argv[3], NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};

    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(server, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "cannot connect");
    if (write(server, argv[1], 1) != 1)
        err(1, "cannot ask the server");

    int end = server;
    for (int i = 0; i < RELAYS; i++)
        end = add_relay(end, is_download, total);
    move(is_download ? end : -1, is_download ? -1 : end, total);

    for (int status; wait(&status) > 0;)
        if (status != 0)
            return 1;

    char done;
    if (read(server, &done, 1) != 1 || done != '!')
        errx(1, "the server did not say that all has moved");
    puts("moved");
    return 0;
}
