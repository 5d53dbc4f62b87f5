/* Paths, folders, links and renaming. */
#include <stddef.h>
#include <sys/syscall.h>

#include "tests/linux/files.h"

CASE(path_errors)
{
    make_file("file", "");
    CHECK_OK(symlink("loop", "loop"));
    CHECK_FAILS(open("", O_RDONLY), ENOENT);
    CHECK_FAILS(open("missing/file", O_CREAT | O_WRONLY, 0600), ENOENT);
    CHECK_FAILS(open("file/", O_RDONLY), ENOTDIR);
    CHECK_FAILS(open("file/.", O_RDONLY), ENOTDIR);
    CHECK_FAILS(open("file", O_DIRECTORY), ENOTDIR);
    CHECK_FAILS(open("file", O_CREAT | O_EXCL, 0600), EEXIST);
    CHECK_FAILS(open("new/", O_CREAT | O_WRONLY, 0600), EISDIR);
    CHECK_FAILS(open(".", O_WRONLY), EISDIR);
    CHECK_FAILS(open("loop", O_RDONLY), ELOOP);
    CHECK_FAILS(openat(999, "file", O_RDONLY), EBADF);
    CHECK_FAILS(openat(open("file", O_RDONLY), "x", O_RDONLY), ENOTDIR);

    char name[PATH_MAX + 1] = "";
    CHECK_OK(mkdir(memset(name, 'n', NAME_MAX), 0700));
    CHECK_FAILS(mkdir(memset(name, 'n', NAME_MAX + 1), 0700), ENAMETOOLONG);
    CHECK_OK(access(memset(name, '/', PATH_MAX - 1), F_OK));
    CHECK_FAILS(access(memset(name, '/', PATH_MAX), F_OK), ENAMETOOLONG);
    CHECK_EQ(status_of("/..").st_ino, status_of("/").st_ino);
}

CASE(symbolic_links)
{
    CHECK_OK(mkdir("a", 0700));
    CHECK_OK(mkdir("a/b", 0700));
    CHECK_OK(symlink("a/b", "link"));
    CHECK_EQ(status_of("link").st_size, 3);
    CHECK(S_ISDIR(status_of("link/").st_mode));
    CHECK_EQ(status_of("link/..").st_ino, status_of("a").st_ino);
    CHECK_FAILS(open("link", O_NOFOLLOW), ELOOP);
    CHECK_FAILS(rmdir("link"), ENOTDIR);
    CHECK_FAILS(unlink("link/"), ENOTDIR);

    CHECK_OK(symlink("../made", "a/b/dangling"));
    CHECK_FAILS(open("link/dangling", O_CREAT | O_EXCL, 0600), EEXIST);
    CHECK_FAILS(mkdir("link/dangling", 0700), EEXIST);
    make_file("link/dangling", "text");
    CHECK_STR(text_of("a/made"), "text");
    char part[2];
    CHECK_EQ(readlink("link", part, sizeof part), 2);
    CHECK_FAILS(readlink("a", part, sizeof part), EINVAL);
    CHECK_FAILS(symlink("", "empty"), ENOENT);
}

CASE(forty_links_are_followed)
{
    make_file("0", "end");
    for (int i = 1; i <= 41; i++) {
        char name[16], target[16];
        snprintf(name, sizeof name, "%d", i);
        snprintf(target, sizeof target, "%d", i - 1);
        CHECK_OK(symlink(target, name));
    }
    CHECK_STR(text_of("40"), "end");
    CHECK_FAILS(open("41", O_RDONLY), ELOOP);
}

CASE(hard_links)
{
    int fd = make_file("one", "text");
    CHECK_OK(link("one", "two"));
    CHECK_EQ(status_of("one").st_nlink, 2);
    CHECK_OK(rename("one", "two"));
    CHECK_STR(names_in("."), "one two ");
    CHECK_FAILS(link("one", "two"), EEXIST);
    CHECK_FAILS(link(".", "three"), EPERM);
    CHECK_FAILS(link("one", "/dev/shm/check-link"), EXDEV);
    CHECK_OK(unlink("one"));
    CHECK_OK(unlink("two"));
    CHECK_STR(text_of(fd_path(fd)), "text");
    CHECK_FAILS(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "back", AT_SYMLINK_FOLLOW), ENOENT);
}

CASE(temporary_files)
{
    int fd = CHECK_OK(open(".", O_TMPFILE | O_RDWR, 0600));
    CHECK_EQ(write(fd, "text", 4), 4);
    CHECK_STR(names_in("."), "");
    CHECK_OK(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
    CHECK_STR(text_of("named"), "text");
    fd = CHECK_OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600));
    CHECK_FAILS(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "never", AT_SYMLINK_FOLLOW), ENOENT);
    CHECK_FAILS(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
}

CASE(removing_folders)
{
    CHECK_OK(mkdir("a/", 0700));
    CHECK_OK(mkdir("a/b", 0700));
    CHECK_EQ(status_of("a").st_nlink, 3);
    CHECK_FAILS(mkdir("a/.", 0700), EEXIST);
    CHECK_FAILS(rmdir("a"), ENOTEMPTY);
    CHECK_FAILS(rmdir("a/b/."), EINVAL);
    CHECK_FAILS(rmdir("a/b/.."), ENOTEMPTY);
    CHECK_FAILS(unlink("a"), EISDIR);
    CHECK_OK(chdir("a/b"));
    CHECK_OK(rmdir("../b"));
    char path[PATH_MAX];
    CHECK_FAILS(syscall(SYS_getcwd, path, sizeof path), ENOENT);
    CHECK_FAILS(mkdir("c", 0700), ENOENT);
    CHECK_EQ(status_of("..").st_nlink, 2);
}

CASE(renaming)
{
    make_file("file", "new");
    int replaced = make_file("other", "old");
    CHECK_OK(mkdir("a", 0700));
    CHECK_OK(mkdir("a/b", 0700));
    CHECK_OK(mkdir("empty", 0700));
    CHECK_FAILS(rename("missing", "x"), ENOENT);
    CHECK_FAILS(rename("file", "empty"), EISDIR);
    CHECK_FAILS(rename("empty", "file"), ENOTDIR);
    CHECK_FAILS(rename("file", "x/"), ENOTDIR);
    CHECK_FAILS(rename("empty", "a"), ENOTEMPTY);
    CHECK_FAILS(rename("a", "a/b/c"), EINVAL);
    CHECK_FAILS(rename("a/b", "a"), ENOTEMPTY);
    CHECK_FAILS(rename(".", "x"), EBUSY);
    CHECK_FAILS(rename("file", "/dev/shm/check-rename"), EXDEV);
    CHECK_FAILS(renameat2(AT_FDCWD, "file", AT_FDCWD, "other", RENAME_NOREPLACE), EEXIST);
    CHECK_FAILS(renameat2(AT_FDCWD, "file", AT_FDCWD, "x", RENAME_EXCHANGE), ENOENT);

    CHECK_OK(rename("file", "other"));
    CHECK_STR(text_of(fd_path(replaced)), "old");
    CHECK_OK(rename("a", "empty"));
    CHECK_OK(renameat2(AT_FDCWD, "empty/b", AT_FDCWD, "other", RENAME_EXCHANGE));
    CHECK_STR(names_in("."), "empty other ");
    CHECK_STR(text_of("empty/b"), "new");
    CHECK_EQ(status_of("empty").st_nlink, 2);
    CHECK_EQ(status_of(".").st_nlink, 4);
}

CASE(the_working_folder_follows_a_rename)
{
    CHECK_OK(mkdir("before", 0700));
    CHECK_OK(fchdir(open("before", O_PATH)));
    CHECK_OK(rename("../before", "../after"));
    char path[PATH_MAX];
    CHECK_STR(strrchr(getcwd(path, sizeof path), '/'), "/after");
    CHECK_FAILS(syscall(SYS_getcwd, path, strlen(path)), ERANGE);
}

static void make_numbered_files(int count)
{
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        close(make_file(name, ""));
    }
}

CASE(removing_while_listing_skips_nothing)
{
    make_numbered_files(3000);
    DIR *folder = opendir(".");
    CHECK(folder);
    int removed = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        CHECK_EQ(entry->d_ino, status_of(entry->d_name).st_ino);
        removed += entry->d_type == DT_REG && CHECK_OK(unlink(entry->d_name)) == 0;
    }
    CHECK_EQ(removed, 3000);
    CHECK_STR(names_in("."), "");
    closedir(folder);
}

CASE(a_listing_can_be_resumed)
{
    make_numbered_files(9);
    int fd = CHECK_OK(open(".", O_RDONLY));
    struct dirent64 first, second, again;
    CHECK_FAILS(getdents64(fd, &first, 8), EINVAL);
    CHECK_EQ(getdents64(fd, &first, 24), 24);
    CHECK_EQ(getdents64(fd, &second, 24), 24);
    CHECK_OK(lseek(fd, first.d_off, SEEK_SET));
    CHECK_EQ(syscall(SYS_getdents, fd, &again, 24), 24);
    CHECK_STR((char *)&again + offsetof(struct dirent64, d_type), second.d_name);
    CHECK_EQ(((char *)&again)[23], second.d_type);
}

CASE(special_files)
{
    CHECK_OK(mkfifo("fifo", 0600));
    CHECK_OK(mknod("socket", S_IFSOCK | 0600, 0));
    CHECK_OK(mknod("plain", 0600, 0));
    CHECK(S_ISREG(status_of("plain").st_mode));
    CHECK_FAILS(open("socket", O_RDONLY), ENXIO);
    CHECK_FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    CHECK_FAILS(lseek(open("fifo", O_RDWR), 0, SEEK_SET), ESPIPE);
    CHECK_FAILS(mknod("folder", S_IFDIR | 0700, 0), EPERM);
}

CASE(changing_root)
{
    CHECK_OK(mkdir("jail", 0755));
    make_file("jail/inside", "text");
    CHECK_OK(symlink("/../inside", "jail/link"));
    if (geteuid() == 0) {
        CHECK_OK(chroot("jail"));
        CHECK_OK(chdir("/.."));
        char path[8];
        CHECK_STR(getcwd(path, sizeof path), "/");
        CHECK_STR(text_of("link"), "text");
    }
    leave_root();
    CHECK_FAILS(chroot("."), EPERM);
}
