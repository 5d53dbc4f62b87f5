/* Extended attributes. They last as long as the task: images have none, and grants carry none. */
#include <linux/xattr.h>

#include "guest/fs/notify.h"
#include "guest/fs/walk.h"
#include "guest/lib/format.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"

struct attribute {
    struct link link;
    char *name;
    size_t size;
    char value[];
};

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static int may_use(const struct inode *inode, const char *name, unsigned right)
{
    int refusal = right == MAY_WRITE ? -EPERM : -ENODATA;
    bool is_user = has_prefix(name, XATTR_USER_PREFIX);
    bool is_trusted = has_prefix(name, XATTR_TRUSTED_PREFIX);
    if (inode->mount->kind->generated ||
        !(is_user || is_trusted || has_prefix(name, XATTR_SECURITY_PREFIX)))
        return -EOPNOTSUPP;
    if (!strchr(name, '.')[1])
        return -EINVAL;
    if (!is_user)
        return user_may(CAP_SYS_ADMIN) || (!is_trusted && right == MAY_READ) ? 0 : refusal;
    if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))
        return refusal;
    if (S_ISDIR(inode->mode) && inode->mode & S_ISVTX && right == MAY_WRITE && !user_owns(inode))
        return -EPERM;
    return inode_permit(inode, right);
}

/* A name that the current user has the right to, and the attribute if there is one. */
struct request {
    char name[XATTR_NAME_MAX + 1];
    struct attribute *found;
};

static int read_request(const struct inode *inode, uaddr name, unsigned right,
                        struct request *request)
{
    request->found = NULL;
    long size = copy_string_from_user(request->name, name, sizeof request->name);
    if (size <= 0)
        return size == -EFAULT ? -EFAULT : -ERANGE;
    list_for_each (attribute, &inode->attributes, struct attribute, link) {
        if (strcmp(attribute->name, request->name) == 0)
            request->found = attribute;
    }
    return may_use(inode, request->name, right);
}

static void drop(struct inode *inode, struct attribute *attribute)
{
    list_remove(&inode->attributes, &attribute->link);
    kfree(attribute->name);
    kfree(attribute);
}

void attributes_free(struct inode *inode)
{
    list_for_each (attribute, &inode->attributes, struct attribute, link)
        drop(inode, attribute);
}

/* Either may be NULL. */
static int replace(struct dentry *dentry, struct attribute *old, struct attribute *new)
{
    if (old)
        drop(dentry->inode, old);
    if (new)
        list_append(&dentry->inode->attributes, &new->link);
    inode_mark_changed(dentry->inode);
    notify(dentry, IN_ATTRIB);
    return 0;
}

static long set(struct dentry *dentry, uaddr name, uaddr value, size_t size, unsigned flags)
{
    if (flags & ~(unsigned)(XATTR_CREATE | XATTR_REPLACE))
        return -EINVAL;
    struct request request;
    int error = read_request(dentry->inode, name, MAY_WRITE, &request);
    if (error)
        return error;
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;
    if (flags & (request.found ? XATTR_CREATE : XATTR_REPLACE))
        return request.found ? -EEXIST : -ENODATA;
    struct attribute *attribute = kalloc(sizeof *attribute + size);
    if (copy_from_user(attribute->value, value, size)) {
        kfree(attribute);
        return -EFAULT;
    }
    attribute->name = kstrdup(request.name);
    attribute->size = size;
    return replace(dentry, request.found, attribute);
}

/* A capacity of 0 asks for the size. */
static long answer(const void *bytes, size_t size, uaddr buffer, size_t capacity)
{
    if (!capacity)
        return (long)size;
    return size > capacity ? -ERANGE : copy_to_user(buffer, bytes, size) ?: (long)size;
}

static long get(const struct dentry *dentry, uaddr name, uaddr buffer, size_t capacity)
{
    struct request request;
    int error = read_request(dentry->inode, name, MAY_READ, &request);
    if (error || !request.found)
        return error ?: -ENODATA;
    return answer(request.found->value, request.found->size, buffer, capacity);
}

static long list(const struct dentry *dentry, uaddr buffer, size_t capacity)
{
    struct text names = {0};
    list_for_each (attribute, &dentry->inode->attributes, struct attribute, link) {
        if (user_may(CAP_SYS_ADMIN) || !has_prefix(attribute->name, XATTR_TRUSTED_PREFIX))
            text_append(&names, attribute->name, strlen(attribute->name) + 1);
    }
    long result =
        names.size > XATTR_LIST_MAX ? -E2BIG : answer(names.data, names.size, buffer, capacity);
    kfree(names.data);
    return result;
}

static long erase(struct dentry *dentry, uaddr name)
{
    struct request request;
    int error = read_request(dentry->inode, name, MAY_WRITE, &request);
    return error ?: request.found ? replace(dentry, request.found, NULL) : -ENODATA;
}

static int by_path(uaddr path, struct place *place)
{
    return walk_user(AT_FDCWD, path, 0, place);
}

static int by_link(uaddr path, struct place *place)
{
    return walk_user(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, place);
}

SYSCALL(setxattr, uaddr path, uaddr name, uaddr value, size_t size, unsigned flags)
{
    SCOPED_PLACE(place);
    return by_path(path, &place) ?: set(place.dentry, name, value, size, flags);
}

SYSCALL(lsetxattr, uaddr path, uaddr name, uaddr value, size_t size, unsigned flags)
{
    SCOPED_PLACE(place);
    return by_link(path, &place) ?: set(place.dentry, name, value, size, flags);
}

SYSCALL(fsetxattr, int fd, uaddr name, uaddr value, size_t size, unsigned flags)
{
    SCOPED_PLACE(place);
    return walk_fd(fd, &place) ?: set(place.dentry, name, value, size, flags);
}

SYSCALL(getxattr, uaddr path, uaddr name, uaddr buffer, size_t capacity)
{
    SCOPED_PLACE(place);
    return by_path(path, &place) ?: get(place.dentry, name, buffer, capacity);
}

SYSCALL(lgetxattr, uaddr path, uaddr name, uaddr buffer, size_t capacity)
{
    SCOPED_PLACE(place);
    return by_link(path, &place) ?: get(place.dentry, name, buffer, capacity);
}

SYSCALL(fgetxattr, int fd, uaddr name, uaddr buffer, size_t capacity)
{
    SCOPED_PLACE(place);
    return walk_fd(fd, &place) ?: get(place.dentry, name, buffer, capacity);
}

SYSCALL(listxattr, uaddr path, uaddr buffer, size_t capacity)
{
    SCOPED_PLACE(place);
    return by_path(path, &place) ?: list(place.dentry, buffer, capacity);
}

SYSCALL(llistxattr, uaddr path, uaddr buffer, size_t capacity)
{
    SCOPED_PLACE(place);
    return by_link(path, &place) ?: list(place.dentry, buffer, capacity);
}

SYSCALL(flistxattr, int fd, uaddr buffer, size_t capacity)
{
    SCOPED_PLACE(place);
    return walk_fd(fd, &place) ?: list(place.dentry, buffer, capacity);
}

SYSCALL(removexattr, uaddr path, uaddr name)
{
    SCOPED_PLACE(place);
    return by_path(path, &place) ?: erase(place.dentry, name);
}

SYSCALL(lremovexattr, uaddr path, uaddr name)
{
    SCOPED_PLACE(place);
    return by_link(path, &place) ?: erase(place.dentry, name);
}

SYSCALL(fremovexattr, int fd, uaddr name)
{
    SCOPED_PLACE(place);
    return walk_fd(fd, &place) ?: erase(place.dentry, name);
}
