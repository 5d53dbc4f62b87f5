/* Modes, owners, times and extended attributes. */
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <utime.h>

#include "tests/linux/files.h"

CASE(the_umask_shapes_new_files)
{
    umask(027);
    CHECK_OK(creat("file", 0666));
    CHECK_OK(mkdir("folder", 07777));
    CHECK_EQ(status_of("file").st_mode, S_IFREG | 0640);
    CHECK_EQ(status_of("folder").st_mode, S_IFDIR | 01750);
    CHECK_OK(chmod("folder", 02777));
    CHECK_OK(mkdir("folder/inner", 0700));
    CHECK_EQ(status_of("folder/inner").st_mode, S_IFDIR | 02700);
    CHECK_EQ(umask(0), 027);
}

CASE(modes_bind_ordinary_users)
{
    leave_root();
    int fd = CHECK_OK(open("file", O_CREAT | O_WRONLY, 0400));
    CHECK_EQ(write(fd, "a", 1), 1);
    CHECK_FAILS(open("file", O_WRONLY), EACCES);
    CHECK_FAILS(open("file", O_RDONLY | O_TRUNC), EACCES);
    CHECK_FAILS(truncate("file", 0), EACCES);
    CHECK_FAILS(access("file", W_OK), EACCES);
    CHECK_OK(access("file", R_OK));

    CHECK_OK(mkdir("folder", 0700));
    make_file("folder/inner", "");
    CHECK_OK(chmod("folder", 0500));
    CHECK_FAILS(creat("folder/new", 0600), EACCES);
    CHECK_FAILS(unlink("folder/inner"), EACCES);
    CHECK_FAILS(rename("file", "folder/file"), EACCES);
    CHECK_OK(chmod("folder", 0600));
    CHECK_FAILS(access("folder/inner", F_OK), EACCES);
    CHECK_FAILS(chdir("folder"), EACCES);
    CHECK_OK(chmod("folder", 0700));

    CHECK_FAILS(chown("file", 0, -1), EPERM);
    CHECK_FAILS(chown("file", -1, 54321), EPERM);
    CHECK_FAILS(mknod("device", S_IFCHR | 0600, makedev(1, 3)), EPERM);
    CHECK_OK(chmod("file", 06755));
    CHECK_EQ(write(fd, "b", 1), 1);
    CHECK_EQ(status_of("file").st_mode, S_IFREG | 0755);
}

/* Only root can make a file that is someone else's. */
CASE(owners)
{
    make_file("file", "");
    CHECK_FAILS(access("file", X_OK), EACCES);
    if (geteuid() != 0)
        return;
    CHECK_OK(mkdir("sticky", 0));
    CHECK_OK(chmod("sticky", 01777));
    CHECK_OK(rename("file", "sticky/file"));
    CHECK_OK(chmod("sticky/file", 04604));
    CHECK_OK(chown("sticky/file", 7, 8));
    struct stat status = status_of("sticky/file");
    CHECK(status.st_uid == 7 && status.st_gid == 8 && status.st_mode == (S_IFREG | 0604));

    CHECK_OK(chmod(".", 0755));
    CHECK_OK(seteuid(NOBODY));
    CHECK_OK(access("sticky/file", W_OK));
    CHECK_FAILS(faccessat(AT_FDCWD, "sticky/file", W_OK, AT_EACCESS), EACCES);
    CHECK_FAILS(unlink("sticky/file"), EPERM);
    CHECK_FAILS(chmod("sticky/file", 0777), EPERM);
    CHECK_FAILS(utime("sticky/file", NULL), EACCES);
    CHECK_FAILS(utime("sticky/file", &(struct utimbuf){1, 1}), EPERM);
}

CASE(setting_times)
{
    int fd = make_file("file", "");
    CHECK_OK(symlink("file", "link"));
    CHECK_OK(futimens(fd, (struct timespec[]){{-5, 6}, {1L << 32, 8}}));
    CHECK_OK(utimensat(AT_FDCWD, "link", (struct timespec[]){{1, 0}, {2, 0}}, AT_SYMLINK_NOFOLLOW));
    CHECK_OK(utimensat(AT_FDCWD, "link", (struct timespec[]){{3, 4}, {0, UTIME_OMIT}}, 0));
    struct stat status = status_of("file");
    CHECK(status.st_atim.tv_sec == 3 && status.st_atim.tv_nsec == 4);
    CHECK(status.st_mtim.tv_sec == 1L << 32 && status.st_mtim.tv_nsec == 8);
    CHECK_EQ(status_of("link").st_mtime, 2);
    CHECK_FAILS(futimens(fd, (struct timespec[]){{0, 1000000000}, {0, 0}}), EINVAL);
}

CASE(changes_move_times)
{
    int fd = make_file("file", "");
    const struct utimbuf long_ago = {1, 1};
    CHECK_OK(utime("file", &long_ago));
    CHECK_OK(utime(".", &long_ago));
    CHECK_OK(chmod("file", 0600));
    CHECK_EQ(status_of("file").st_mtime, 1);
    CHECK_EQ(write(fd, "a", 1), 1);
    CHECK(status_of("file").st_mtime > 1);
    CHECK_EQ(status_of(".").st_mtime, 1);
    CHECK_OK(unlink("file"));
    CHECK(status_of(".").st_mtime > 1);
}

CASE(statx_and_statfs)
{
    int fd = make_file("file", "abc");
    struct statx status;
    CHECK_OK(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status));
    struct stat plain = status_of("file");
    CHECK(status.stx_size == 3 && status.stx_ino == plain.st_ino);
    CHECK_EQ(makedev(status.stx_dev_major, status.stx_dev_minor), plain.st_dev);
    CHECK_FAILS(statx(fd, "", 0, 0, &status), ENOENT);
    CHECK_FAILS(fstatat(AT_FDCWD, "file", &plain, 1), EINVAL);
    struct statvfs system;
    CHECK_OK(fstatvfs(fd, &system));
    CHECK(system.f_namemax == NAME_MAX && system.f_bavail && system.f_bavail <= system.f_blocks);
}

CASE(extended_attributes)
{
    int fd = make_file("file", "");
    CHECK_OK(symlink("file", "link"));
    char bytes[32] = "";
    CHECK_FAILS(getxattr("file", "user.a", bytes, sizeof bytes), ENODATA);
    CHECK_FAILS(setxattr("file", "user.a", "x", 1, XATTR_REPLACE), ENODATA);
    CHECK_OK(setxattr("link", "user.a", "value", 5, XATTR_CREATE));
    CHECK_FAILS(fsetxattr(fd, "user.a", "x", 1, XATTR_CREATE), EEXIST);
    CHECK_FAILS(lsetxattr("link", "user.a", "x", 1, 0), EPERM);
    CHECK_FAILS(setxattr("file", "unknown.a", "x", 1, 0), EOPNOTSUPP);
    CHECK_EQ(fgetxattr(fd, "user.a", NULL, 0), 5);
    CHECK_FAILS(fgetxattr(fd, "user.a", bytes, 4), ERANGE);
    CHECK_EQ(fgetxattr(fd, "user.a", bytes, sizeof bytes), 5);
    CHECK_STR(bytes, "value");
    char names[256];
    CHECK(memmem(names, CHECK_OK(listxattr("file", names, sizeof names)), "user.a", 7));
    CHECK_OK(removexattr("file", "user.a"));
    CHECK_FAILS(fremovexattr(fd, "user.a"), ENODATA);
}
