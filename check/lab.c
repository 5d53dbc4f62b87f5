#include "check/lab.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "check/embedded.h"

#define FILE_MAX    (64 * MIB)
#define REQUEST_MAX 8192
#define MEMORY_LINE "limits: {memory: 64MiB}\n"

volatile sig_atomic_t lab_interrupted;

bool bytes_contain(const struct buffer *bytes, const char *text)
{
    return bytes->size > 0 && memmem(bytes->data, bytes->size, text, strlen(text));
}

void lab_abandon(struct lab *lab, const char *what)
{
    say("the check cannot go on: %s: %s", what, strerror(errno));
    lab_close(lab);
    exit(STATUS_REFUSED);
}

void lab_write(struct lab *lab, const char *path, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    if (fd < 0 || !write_all(fd, bytes, size) || close(fd) != 0)
        lab_abandon(lab, path);
}

void lab_write_text(struct lab *lab, const char *path, const char *text)
{
    lab_write(lab, path, text, strlen(text));
}

void lab_read(struct lab *lab, const char *path, struct buffer *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, out, FILE_MAX))
        lab_abandon(lab, path);
    close(fd);
}

void lab_serve(struct lab *lab)
{
    int client = accept4(lab->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return;
    struct timeval patience = {.tv_sec = LAB_PATIENCE_MS / 1000};
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    SCOPED_BUFFER request = {0};
    while (request.size < REQUEST_MAX && !bytes_contain(&request, "\r\n\r\n")) {
        ssize_t size = read(client, buffer_reserve(&request, REQUEST_MAX), REQUEST_MAX);
        if (size <= 0)
            break;
        buffer_commit(&request, (size_t)size);
    }
    buffer_append_text(&lab->heard, "connection\n");
    buffer_append(&lab->heard, request.data, request.size);
    dprintf(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n",
            request.size);
    write_all(client, request.data, request.size);
    close(client);
}

static bool start_server(struct lab *lab, struct error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    lab->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (lab->listener < 0 || bind(lab->listener, &address, size) != 0 ||
        listen(lab->listener, 8) != 0 || getsockname(lab->listener, &address, &size) != 0)
        return fail_errno(error, "cannot listen on 127.0.0.1");
    snprintf(lab->port, sizeof lab->port, "%u", ntohs(address.sin_port));
    return true;
}

static bool enter_folder(struct lab *lab, struct error *error)
{
    const char *parent = getenv("TMPDIR");
    char *pattern = xasprintf("%s/cordon-check-XXXXXX", parent && *parent ? parent : "/tmp");
    lab->folder = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    bool entered = lab->folder && chdir(lab->folder) == 0 && mkdir("home", 0700) == 0 &&
                   mkdir("tmp", 0700) == 0;
    if (!entered)
        error_set(error, true, "cannot work in %s (set TMPDIR to another folder)", pattern);
    free(pattern);
    return entered;
}

static bool lay_out_files(struct lab *lab, struct error *error)
{
    uint8_t random[sizeof lab->canary / 2];
    size_t program_size = (size_t)(embedded_program_end - embedded_program);
    /* The host's copy is in memory, because a temporary folder may be mounted noexec. */
    int copy = memfd_create("guest", MFD_CLOEXEC);
    if (getrandom(random, sizeof random, 0) != sizeof random || copy < 0 ||
        !write_all(copy, embedded_program, program_size))
        return fail_errno(error, "cannot prepare the guests");
    lab->host_program = xasprintf("/proc/self/fd/%d", copy);
    text_hex(lab->canary, random, sizeof random);
    lab_write_text(lab, "canary", lab->canary);
    lab_write(lab, "guest", embedded_program, program_size);
    lab_write(lab, "kernel", embedded_kernel, (size_t)(embedded_kernel_end - embedded_kernel));
    return true;
}

static bool must_succeed(struct lab *lab, const char *const *words, struct error *error)
{
    SCOPED_RUN run = {0};
    if (run_whole(lab, &run, words) == 0)
        return true;
    SCOPED_BUFFER ending = {0};
    run_describe(&run, &ending);
    return fail(error, "nothing was checked, since a trial of `cordon %s` failed: %s", words[0],
                ending.data);
}

static bool build(struct lab *lab, const char *spec, const char *image, struct error *error)
{
    lab_write_text(lab, "spec.yaml", spec);
    return must_succeed(lab, WORDS("build", "spec.yaml", "-o", image), error);
}

static bool build_images(struct lab *lab, struct error *error)
{
    SCOPED_BUFFER grants = {0};
    buffer_printf(&grants,
                  PROGRAM_SPEC MEMORY_LINE
                  "grants:\n  out: {output: /out, size: 1MiB}\n"
                  "  server: {url: 'http://check.test:%s', address: 127.0.0.1, read: [GET /open],\n"
                  "           write: [POST /held], secret: {header: X-Secret}}\n",
                  lab->port);
    return build(lab, PROGRAM_SPEC MEMORY_LINE "spawn: true\n", PROGRAM_IMAGE, error) &&
           build(lab, KERNEL_SPEC MEMORY_LINE, KERNEL_IMAGE, error) &&
           build(lab, KERNEL_SPEC "limits: {memory: 64MiB, cpus: 4}\n", CPUS_IMAGE, error) &&
           build(lab, grants.data, GRANTS_IMAGE, error);
}

bool lab_open(struct lab *lab, struct error *error)
{
    /* A process that outlives its cordon becomes ours, to be seen and then ended. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return fail_errno(error, "cannot adopt orphans");
    lab->cordon = process_find_helper("cordon", error);
    return lab->cordon && enter_folder(lab, error) && start_server(lab, error) &&
           lay_out_files(lab, error) && build_images(lab, error) &&
           must_succeed(lab, WORDS("run", PROGRAM_IMAGE, "--", "mark", "/trial"), error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void lab_close(struct lab *lab)
{
    if (lab->folder && nftw(lab->folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0)
        say("cannot remove %s: %s", lab->folder, strerror(errno));
    free(lab->folder);
    free(lab->cordon);
    free(lab->host_program);
    buffer_free(&lab->heard);
    *lab = (struct lab){0};
}
