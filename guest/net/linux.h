/* The parts of Linux's socket ABI that its exported headers leave to the C library. */
#pragma once

#include <linux/socket.h>

#include "guest/lib/types.h"

#define AF_UNSPEC  0
#define AF_UNIX    1
#define AF_INET    2
#define AF_INET6   10
#define AF_NETLINK 16

#define SOCK_STREAM    1
#define SOCK_DGRAM     2
#define SOCK_RAW       3
#define SOCK_SEQPACKET 5
#define SOCK_TYPE_END  11
#define SOCK_TYPE_MASK 0xfU

#define SHUT_RD   0
#define SHUT_WR   1
#define SHUT_RDWR 2

#define SOMAXCONN   4096
#define SOL_NETLINK 270

#define MSG_OOB          0x1U
#define MSG_PEEK         0x2U
#define MSG_CTRUNC       0x8U
#define MSG_TRUNC        0x20U
#define MSG_DONTWAIT     0x40U
#define MSG_WAITALL      0x100U
#define MSG_ERRQUEUE     0x2000U
#define MSG_NOSIGNAL     0x4000U
#define MSG_MORE         0x8000U
#define MSG_WAITFORONE   0x10000U
#define MSG_FASTOPEN     0x20000000U
#define MSG_CMSG_CLOEXEC 0x40000000U

#define SCM_RIGHTS      1
#define SCM_CREDENTIALS 2
#define SCM_MAX_FD      253

struct msghdr {
    uaddr name;
    int name_size;
    uaddr vector;
    size_t vector_count;
    uaddr control;
    size_t control_size;
    unsigned flags;
};

struct mmsghdr {
    struct msghdr header;
    unsigned size;
};

struct cmsghdr {
    size_t size;
    int level, type;
    u8 data[];
};

struct ucred {
    int pid;
    u32 uid, gid;
};

struct linger {
    int on, seconds;
};

static inline u16 swap16(u16 value)
{
    return __builtin_bswap16(value);
}

static inline u32 swap32(u32 value)
{
    return __builtin_bswap32(value);
}
