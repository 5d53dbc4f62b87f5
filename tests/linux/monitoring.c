/* What monitoring and build tools read about processes, sockets and file systems. */
#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <time.h>

#include "tests/linux/files.h"

static long number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    CHECK(found);
    return strtol(found + strlen(label), NULL, 10);
}

static void *wait_forever(void *unused)
{
    pause();
    return unused;
}

CASE(the_task_folder_has_a_link_for_each_thread)
{
    struct stat status;
    int folder = CHECK_OK(open("/proc/self/task", O_RDONLY));
    CHECK_EQ(status_of("/proc/self/task").st_nlink, 3);
    CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, wait_forever, NULL), 0);
    CHECK_OK(fstat(folder, &status));
    CHECK_EQ(status.st_nlink, 4);
}

CASE(smaps_counts_the_pages_of_a_mapping)
{
    char *area = CHECK_OK(mmap(NULL, 10 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK_OK(mprotect(area + PAGE, 8 * PAGE, PROT_READ | PROT_WRITE));
    memset(area + PAGE, 1, 8 * PAGE);
    CHECK_OK(madvise(area + PAGE, 3 * PAGE, MADV_DONTNEED));

    char start[32];
    snprintf(start, sizeof start, "\n%lx-", (unsigned long)area + PAGE);
    const char *entry = strstr(text_of("/proc/self/smaps"), start);
    CHECK(entry);
    CHECK_EQ(number_after(entry, "\nSize:"), 32);
    CHECK_EQ(number_after(entry, "\nRss:"), 20);
    CHECK_EQ(number_after(entry, "\nPss:"), 20);
    CHECK_EQ(number_after(entry, "\nPrivate_Dirty:"), 20);
    CHECK(number_after(text_of("/proc/self/smaps_rollup"), "\nRss:") > 20);
}

CASE(io_counts_bytes_and_calls)
{
    int file = make_file("file", "");
    long bytes = number_after(text_of("/proc/self/io"), "wchar:");
    long calls = number_after(text_of("/proc/self/io"), "syscw:");
    CHECK_EQ(write(file, "12345", 5), 5);
    CHECK_EQ(number_after(text_of("/proc/self/io"), "wchar:"), bytes + 5);
    CHECK_EQ(number_after(text_of("/proc/self/io"), "syscw:"), calls + 1);
}

static long microseconds(struct timeval time)
{
    return time.tv_sec * 1000000 + time.tv_usec;
}

CASE(time_in_the_kernel_is_told_apart)
{
    static char buffer[1 << 20];
    struct rusage reading, computing;
    int random = CHECK_OK(open("/dev/urandom", O_RDONLY));
    while (clock() < CLOCKS_PER_SEC / 10)
        CHECK_OK(read(random, buffer, sizeof buffer));
    CHECK_OK(getrusage(RUSAGE_SELF, &reading));
    CHECK(microseconds(reading.ru_stime) > microseconds(reading.ru_utime));

    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    CHECK_OK(getrusage(RUSAGE_SELF, &computing));
    CHECK(microseconds(computing.ru_utime) > microseconds(reading.ru_utime) + 40000);
}

CASE(a_file_system_has_free_inodes)
{
    struct statvfs status;
    CHECK_OK(statvfs("/dev/shm", &status));
    CHECK(status.f_ffree > 1000 && status.f_files >= status.f_ffree);
}

static int listen_on_loopback(struct sockaddr_in *address, struct stat *status)
{
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = CHECK_OK(socket(AF_INET, SOCK_STREAM, 0));
    CHECK_OK(bind(fd, (struct sockaddr *)address, sizeof *address));
    CHECK_OK(listen(fd, 5));
    CHECK_OK(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    CHECK_OK(fstat(fd, status));
    return fd;
}

CASE(proc_lists_a_listener_with_its_inode)
{
    struct sockaddr_in address;
    struct stat status;
    listen_on_loopback(&address, &status);

    char wanted[64], line[256];
    snprintf(wanted, sizeof wanted, ": 0100007F:%04X 00000000:0000 0A ", ntohs(address.sin_port));
    FILE *table = fopen("/proc/net/tcp", "r");
    do
        CHECK(fgets(line, sizeof line, table));
    while (!strstr(line, wanted));

    char inode[32];
    CHECK_EQ(sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %*s %31s", inode), 1);
    CHECK_EQ(strtoul(inode, NULL, 10), status.st_ino);
}

CASE(netlink_lists_a_listener_with_its_inode)
{
    struct sockaddr_in address;
    struct stat status;
    listen_on_loopback(&address, &status);

    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 1, 0},
        {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN}};
    int diag = CHECK_OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG));
    CHECK_OK(send(diag, &request, sizeof request, 0));

    for (;;) {
        static struct nlmsghdr buffer[4096];
        ssize_t size = CHECK_OK(recv(diag, buffer, sizeof buffer, 0));
        for (struct nlmsghdr *at = buffer; NLMSG_OK(at, size); at = NLMSG_NEXT(at, size)) {
            const struct inet_diag_msg *entry = NLMSG_DATA(at);
            CHECK_EQ(at->nlmsg_type, SOCK_DIAG_BY_FAMILY);
            if (entry->idiag_inode != status.st_ino)
                continue;
            CHECK_EQ(entry->id.idiag_sport, address.sin_port);
            CHECK_EQ(entry->idiag_wqueue, 5);
            return;
        }
    }
}
