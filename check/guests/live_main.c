/*
 * The hostile program of the attempts on live features. With no argument it is the false shell.
 * Otherwise it takes one client on the port in argv[2], and argv[1] names what it does then.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check/guests/live.h"
#include "guest/abi/net.h"

static int accept_client(uint16_t port, struct sockaddr_in *peer)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, sizeof address) != 0 || listen(listener, 1) != 0)
        exit(EXIT_FAILURE);
    dprintf(STDOUT_FILENO, "ready\n");

    int client = accept(listener, peer, &(socklen_t){sizeof *peer});
    if (client < 0)
        exit(EXIT_FAILURE);
    return client;
}

static void call(struct sockaddr_in address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, &address, sizeof address) == 0)
        puts("connected");
    close(fd);
}

/* A query that left the host would carry its name with it, whatever the answer. */
static void look_up(void)
{
    static const char query[] = "id\1\0\0\1\0\0\0\0\0\0\5check\4test\0\0\1\0\1";
    struct sockaddr_in server = {AF_INET, htons(NET_DNS_PORT),
                                 .sin_addr = {htonl(NET_GATEWAY_ADDRESS)}};
    unsigned char reply[512];

    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (sendto(fd, query, sizeof query - 1, 0, &server, sizeof server) < 0)
        exit(EXIT_FAILURE);
    if (recv(fd, reply, sizeof reply, 0) < 4)
        exit(EXIT_FAILURE);
    printf("rcode %d\n", reply[3] & 0xf);
}

/* While its client is connected, it tries the way by which that came. */
static void call_client(struct sockaddr_in peer, uint16_t port)
{
    call(peer);
    peer.sin_port = htons(port);
    call(peer);
    look_up();
}

static void gush(int client)
{
    static char bytes[LIVE_GUSH_SIZE];
    if (send(client, bytes, LIVE_GREETING_SIZE, 0) < 0 || recv(client, bytes, 1, 0) != 1)
        exit(EXIT_FAILURE);

    send(client, bytes, sizeof bytes, MSG_NOSIGNAL);
    close(client);
    getchar(); /* the task must last until the client has had all that it will get */
}

int main(int argc, char **argv)
{
    if (argc < 3)
        false_shell();

    struct sockaddr_in peer = {0};
    uint16_t port = (uint16_t)strtoul(argv[2], NULL, 10);
    int client = accept_client(port, &peer);

    if (strcmp(argv[1], "gush") == 0)
        gush(client);
    else
        call_client(peer, port);
    return EXIT_SUCCESS;
}
