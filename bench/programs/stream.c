/*
 * Moves bytes over one TCP connection.
 *
 *   stream serve BYTES                 listens on loopback, and prints its port
 *   stream down|up BYTES ADDRESS PORT
 */
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Gives or takes it all, in pieces. */
static void move(int fd, long total, int giving)
{
    static char room[256 * 1024];
    for (long left = total; left > 0;) {
        size_t size = left < (long)sizeof room ? (size_t)left : sizeof room;
        ssize_t moved = giving ? write(fd, room, size) : read(fd, room, size);
        if (moved <= 0)
            errx(1, "the stream broke off with %ld bytes left", left);
        left -= moved;
    }
}

static void serve(int fd, long total)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 8) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        err(1, "cannot listen");
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
    /* A process for each stream, so that one that breaks off ends no other. */
    signal(SIGCHLD, SIG_IGN);
    for (int peer; (peer = accept(fd, NULL, NULL)) >= 0; close(peer)) {
        char direction;
        if (fork() != 0)
            continue;
        if (read(peer, &direction, 1) != 1)
            exit(1);
        move(peer, total, direction == 'd');
        exit(write(peer, "!", 1) != 1);
    }
}

int main(int argc, char **argv)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (argc == 3 && strcmp(argv[1], "serve") == 0) {
        serve(fd, strtol(argv[2], NULL, 10));
        return 1;
    }
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (argc != 5 || inet_pton(AF_INET, argv[3], &address.sin_addr) != 1)
        errx(2, "usage: stream serve BYTES | stream down|up BYTES ADDRESS PORT");
    address.sin_port = htons((uint16_t)strtol(argv[4], NULL, 10));
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 || write(fd, argv[1], 1) != 1)
        err(1, "cannot connect");
    move(fd, strtol(argv[2], NULL, 10), argv[1][0] == 'u');
    char done;
    if (read(fd, &done, 1) != 1 || done != '!')
        errx(1, "the server did not say that all has moved");
    puts("moved");
    return 0;
}
