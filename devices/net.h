/*
 * virtio-net (virtio 1.2, section 5.1). Frames pass unread to and from a SOCK_SEQPACKET socket, one
 * to a message. None is lost: a full socket holds the guest's buffers back, and the reverse.
 */
#pragma once

#include "devices/virtio.h"

struct virtio *net_new(int socket);
