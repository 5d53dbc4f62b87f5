#include "guest/mm/iter.h"

#include <linux/uio.h>

#include "guest/lib/string.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

struct iter iter_of_user(uaddr address, size_t size)
{
    size = MIN(size, TRANSFER_MAX);
    return (struct iter){.left = size, .address = address, .piece_left = size};
}

struct iter iter_of_kernel(void *bytes, size_t size)
{
    return (struct iter){.left = size, .address = (u64)bytes, .piece_left = size, .kernel = true};
}

int iter_of_vector(struct iter *iter, uaddr vector, size_t count)
{
    *iter = (struct iter){.next_piece = vector};
    if (count > UIO_MAXIOV)
        return -EINVAL;
    for (size_t i = 0; i < count; i++) {
        struct iovec piece;
        if (copy_from_user(&piece, vector + i * sizeof piece, sizeof piece))
            return -EFAULT;
        if ((i64)piece.iov_len < 0)
            return -EINVAL;
        iter->left = MIN(iter->left + piece.iov_len, TRANSFER_MAX);
    }
    return 0;
}

static bool find_piece(struct iter *iter)
{
    while (!iter->piece_left) {
        struct iovec piece;
        if (copy_from_user(&piece, iter->next_piece, sizeof piece))
            return false;
        iter->next_piece += sizeof piece;
        iter->address = (u64)piece.iov_base;
        iter->piece_left = piece.iov_len;
    }
    return true;
}

static size_t move(struct iter *iter, char *bytes, size_t size, bool to_iter)
{
    size_t done = 0;
    size = MIN(size, iter->left);
    while (done < size && find_piece(iter)) {
        size_t wanted = MIN(size - done, iter->piece_left), moved = wanted;
        if (!iter->kernel)
            moved =
                space_copy(current->process->space, iter->address, bytes + done, wanted, to_iter);
        else if (to_iter)
            memcpy((void *)iter->address, bytes + done, wanted);
        else
            memcpy(bytes + done, (void *)iter->address, wanted);
        iter->address += moved;
        iter->piece_left -= moved;
        iter->left -= moved;
        done += moved;
        if (moved < wanted)
            break;
    }
    return done;
}

size_t iter_put(struct iter *iter, const void *bytes, size_t size)
{
    return move(iter, (char *)bytes, size, true);
}

size_t iter_take(struct iter *iter, void *bytes, size_t size)
{
    return move(iter, bytes, size, false);
}

size_t iter_put_zeros(struct iter *iter, size_t size)
{
    const char zeros[2048] = {0};
    size_t done = 0;
    for (size_t put = 1; done < size && put; done += put)
        put = iter_put(iter, zeros, MIN(size - done, sizeof zeros));
    return done;
}
