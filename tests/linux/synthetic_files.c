/* /proc, /dev and /sys. */
#include <mntent.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "tests/linux/files.h"

static long number_after(const char *path, const char *label)
{
    const char *found = strstr(text_of(path), label);
    CHECK(found);
    return strtol(found + strlen(label), NULL, 10);
}

CASE(devices)
{
    char bytes[2][16] = {"x"};
    CHECK_EQ(read(open("/dev/null", O_RDONLY), bytes, 1), 0);
    CHECK_EQ(write(open("/dev/null", O_WRONLY | O_TRUNC | O_CREAT, 0600), "abc", 3), 3);
    CHECK_EQ(status_of("/dev/null").st_rdev, makedev(1, 3));
    CHECK_FAILS(write(open("/dev/full", O_WRONLY), "a", 1), ENOSPC);
    CHECK_EQ(read(open("/dev/zero", O_RDONLY), bytes, 1), 1);
    CHECK_EQ(bytes[0][0], 0);
    CHECK_EQ(read(open("/dev/urandom", O_RDONLY), bytes, sizeof bytes), sizeof bytes);
    CHECK(memcmp(bytes[0], bytes[1], sizeof bytes[0]) != 0);
    char *page = CHECK_OK(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0));
    CHECK_EQ(page[9]++, 0);
    CHECK_EQ(status_of("/dev/shm").st_mode, S_IFDIR | 01777);
}

CASE(descriptors_have_names)
{
    char path[PATH_MAX], expected[PATH_MAX + 32];
    CHECK_EQ(dup2(make_file("file", "text"), 77), 77);
    CHECK_STR(target_of("/dev/fd/77"), realpath("file", path));
    CHECK(strstr(names_in("/proc/self/fd"), " 77 "));
    CHECK_OK(unlink("file"));
    snprintf(expected, sizeof expected, "%s (deleted)", path);
    CHECK_STR(target_of("/dev/fd/77"), expected);
    CHECK_OK(lseek(77, 3, SEEK_SET));
    CHECK_EQ(number_after("/proc/self/fdinfo/77", "pos:"), 3);
    CHECK_FAILS(access("/proc/self/fd/78", F_OK), ENOENT);
    CHECK_FAILS(access("/proc/self/fd/077", F_OK), ENOENT);

    int ends[2];
    CHECK_OK(pipe(ends));
    struct stat status;
    CHECK_OK(fstat(ends[0], &status));
    snprintf(expected, sizeof expected, "pipe:[%lu]", status.st_ino);
    CHECK_STR(target_of(fd_path(ends[1])), expected);
    CHECK_EQ(write(ends[1], "piped", 5), 5);
    close(ends[1]);
    CHECK_STR(text_of(fd_path(ends[0])), "piped");
}

CASE(a_process_describes_itself)
{
    char path[PATH_MAX];
    CHECK_EQ(strtol(target_of("/proc/self"), NULL, 10), getpid());
    CHECK_STR(target_of("/proc/self/cwd"), getcwd(path, sizeof path));
    CHECK_STR(target_of("/proc/self/exe"), realpath(check_argv[0], path));
    const char *words = text_of("/proc/self/cmdline");
    CHECK_STR(words + strlen(words) + 1, check_argv[1]);
    CHECK_STR(text_of("/proc/self/environ"), environ[0] ?: "");
    CHECK_EQ(number_after("/proc/self/status", "\nPPid:"), getppid());
    CHECK(number_after("/proc/self/status", "VmRSS:") > 0);
    CHECK_EQ(number_after("/proc/self/stat", ") R "), getppid());
    int spaces = 0;
    for (const char *at = text_of("/proc/self/stat"); *at; at++)
        spaces += *at == ' ';
    CHECK_EQ(spaces, 51);
    CHECK_EQ(number_after("/proc/self/limits", "Max open files"), sysconf(_SC_OPEN_MAX));
    CHECK_FAILS(creat("/proc/self/new", 0600), ENOENT);
}

CASE(the_auxiliary_vector)
{
    unsigned long pairs[64][2], random_bytes = 0;
    CHECK_OK(unsetenv("PATH"));
    size_t count = CHECK_OK(read(open("/proc/self/auxv", O_RDONLY), pairs, sizeof pairs)) / 16;
    for (size_t i = 0; i < count; i++)
        if (pairs[i][0] == AT_RANDOM)
            random_bytes = pairs[i][1];
    CHECK_EQ(random_bytes, getauxval(AT_RANDOM));
    CHECK_EQ(pairs[count - 1][0], AT_NULL);
}

CASE(maps_name_files_and_the_stack)
{
    char *page = CHECK_OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, make_file("file", "a"), 0));
    char start[64];
    snprintf(start, sizeof start, "%lx-%lx r--s 00000000 ", (long)page, (long)page + PAGE);
    const char *line = strstr(text_of("/proc/self/maps"), start);
    CHECK(line && strncmp(strchr(line, '\n') - 5, "/file", 5) == 0);

    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    CHECK_EQ(pthread_attr_getstack(&attributes, &bottom, &size), 0);
    CHECK(start > (char *)bottom && start < (char *)bottom + size);
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

CASE(threads_and_children_are_listed)
{
    pthread_t thread;
    char name[64];
    CHECK_EQ(pthread_create(&thread, NULL, rest, NULL), 0);
    CHECK_EQ(pthread_setname_np(thread, "resting"), 0);
    CHECK_EQ(pthread_getname_np(thread, name, sizeof name), 0);
    CHECK_STR(name, "resting");
    CHECK_EQ(number_after("/proc/self/status", "Threads:"), 2);
    CHECK(strchr(names_in("/proc/self/task"), ' ')[1]);

    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(0);
    CHECK_OK(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT));
    snprintf(name, sizeof name, "/proc/%d/stat", child);
    CHECK_EQ(number_after(name, ") Z "), getpid());
    CHECK_EXITS(child, 0);
    CHECK_FAILS(access(name, F_OK), ENOENT);
}

CASE(the_machine_is_described)
{
    struct sysinfo system;
    CHECK_OK(sysinfo(&system));
    CHECK(number_after("/proc/meminfo", "MemAvailable:") > 0);
    CHECK(number_after("/proc/meminfo", "MemTotal:") > 0);
    CHECK(number_after("/proc/vmstat", "nr_free_pages") > 0);
    CHECK(strstr(text_of("/proc/cpuinfo"), " sse sse2 "));
    CHECK(labs(number_after("/proc/stat", "btime") + system.uptime - time(NULL)) < 60);
    CHECK_EQ(text_of("/sys/devices/system/cpu/online")[0], '0');
    CHECK_EQ(strlen(text_of("/proc/sys/kernel/random/uuid")), 37);
    CHECK_OK(getloadavg((double[3]){0}, 3));

    FILE *table = setmntent("/proc/mounts", "r");
    bool found = false;
    for (const struct mntent *mount; (mount = getmntent(table));)
        found |= strcmp(mount->mnt_dir, "/dev/shm") == 0;
    CHECK(found);
}

CASE(a_long_list_of_mappings_is_whole)
{
    const size_t count = 40000, page = 4096;
    char *area = CHECK_OK(mmap(NULL, count * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (size_t i = 0; i < count; i += 2)
        CHECK_OK(mprotect(area + i * page, page, PROT_READ));

    FILE *maps = fopen("/proc/self/maps", "r");
    size_t lines = 0, stacks = 0;
    for (char line[PATH_MAX + 100]; fgets(line, sizeof line, maps); lines++)
        stacks += strstr(line, "[stack]") != NULL;
    CHECK(lines > count);
    CHECK_EQ(stacks, 1);
}
