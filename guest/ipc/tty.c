/* Terminals as files: opening, reading and writing, at both ends. */
#include "guest/ipc/tty.h"

#include "guest/fs/special.h"
#include "guest/ipc/stream.h"
#include "guest/lib/format.h"
#include "guest/mm/heap.h"
#include "guest/proc/process.h"

#define TTY_MINOR     0
#define CONSOLE_MINOR 1
#define PTMX_MINOR    2
#define TTYS_MAX      4096
#define NS_PER_VTIME  (100 * NS_PER_MS)

#define CONTROL(letter) ((letter) ^ 0x40)

static const struct termios2 default_mode = {
    .c_iflag = ICRNL | IXON,
    .c_oflag = OPOST | ONLCR,
    .c_cflag = B38400 | CS8 | CREAD,
    .c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
    .c_cc = {[VINTR] = CONTROL('C'),
             [VQUIT] = CONTROL('\\'),
             [VERASE] = CONTROL('?'),
             [VKILL] = CONTROL('U'),
             [VEOF] = CONTROL('D'),
             [VMIN] = 1,
             [VSTART] = CONTROL('Q'),
             [VSTOP] = CONTROL('S'),
             [VSUSP] = CONTROL('Z'),
             [VREPRINT] = CONTROL('R'),
             [VDISCARD] = CONTROL('O'),
             [VWERASE] = CONTROL('W'),
             [VLNEXT] = CONTROL('V')},
    .c_ispeed = 38400,
    .c_ospeed = 38400,
};

static struct list ttys; /* by number */
static struct tty *console;

/* What a file other than a master holds. */
struct tty_file {
    struct tty *tty;
    struct output *output;
};

static struct tty *tty_create(void)
{
    unsigned number = 0;
    struct link *before = NULL;
    list_for_each (other, &ttys, struct tty, link) {
        if (other->number != number)
            break;
        number++;
        before = &other->link;
    }
    if (number == TTYS_MAX)
        return NULL;
    struct tty *tty = kalloc(sizeof *tty);
    tty->number = number;
    tty->mode = default_mode;
    tty->output = &tty->own_output;
    list_insert_after(&ttys, before, &tty->link);
    pts_publish(number);
    return tty;
}

static void tty_free_if_unused(struct tty *tty)
{
    if (tty->console || tty->open_count || !tty->hung_up)
        return;
    list_remove(&ttys, &tty->link);
    bytes_drop(&tty->own_output.queued, SIZE_MAX);
    kfree(tty->input);
    kfree(tty);
}

static bool input_has_ended(const struct tty *tty)
{
    return tty->hung_up || (tty->console && !tty->console->terminal_input);
}

/* Without ICANON, VMIN says how much a read waits for, and VTIME for how long (XBD 11.1.7). */
static long tty_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    struct tty *tty = ((struct tty_file *)file->private)->tty;
    bool by_line = tty->mode.c_lflag & ICANON;
    size_t least = by_line ? 1 : tty->mode.c_cc[VMIN], done = 0;
    u64 patience = by_line ? 0 : tty->mode.c_cc[VTIME] * NS_PER_VTIME;
    u64 deadline = least ? NEVER : deadline_after(patience);
    while (out->left && !input_has_ended(tty)) {
        long result = tty_check_foreground(tty, SIGTTIN);
        if (!result && tty->console)
            console_request_input();
        if (!result && tty->readable) {
            result = tty_take_input(tty, out);
            done += (size_t)MAX(result, 0);
            if (result <= 0 || done >= least)
                return count_or_error(done, result);
            deadline = patience ? deadline_after(patience) : NEVER;
            continue;
        }
        if (!result && (input_has_ended(tty) || !time_until(deadline)))
            break;
        if (!result)
            result = file->flags & O_NONBLOCK ? -EAGAIN : wait_on(&tty->queue, deadline);
        if (result && result != -ETIMEDOUT)
            return count_or_error(done, result);
    }
    return (long)done;
}

static size_t output_room(const struct tty_file *end)
{
    size_t queued = end->output->queued.size;
    if (end->tty->stopped)
        return 0;
    if (end->tty->console)
        return queued ? 0 : TTY_BUFFER_SIZE;
    return TTY_BUFFER_SIZE - MIN(queued, TTY_BUFFER_SIZE);
}

static size_t write_some(struct tty_file *end, struct iter *in, size_t room)
{
    u8 text[1024];
    size_t done = 0, count;
    while ((count = iter_take(in, text, MIN(sizeof text, room - done)))) {
        tty_put(end->tty, end->output, text, count);
        done += count;
    }
    tty_send(end->tty, end->output);
    return done;
}

static long tty_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    struct tty_file *end = file->private;
    struct tty *tty = end->tty;
    int error = tty->mode.c_lflag & TOSTOP ? tty_check_foreground(tty, SIGTTOU) : 0;
    size_t done = 0;
    /* As for the other standard streams, a write to the console waits for the host. */
    while (!error && (in->left || (done && tty->console && end->output->queued.size))) {
        size_t room = output_room(end);
        if (tty->hung_up && !tty->console) {
            error = -EIO;
        } else if (!room) {
            error = file_wait(file);
        } else {
            size_t count = write_some(end, in, room);
            done += count;
            error = count ? 0 : -EFAULT;
        }
    }
    return count_or_error(done, error);
}

static unsigned tty_poll(struct file *file)
{
    const struct tty_file *end = file->private;
    const struct tty *tty = end->tty;
    if (tty->hung_up)
        return POLL_READABLE | POLL_WRITABLE | POLLERR | POLLHUP;
    bool counts = !(tty->mode.c_lflag & ICANON) && !tty->mode.c_cc[VTIME];
    bool readable = tty->readable >= (counts ? MAX(tty->mode.c_cc[VMIN], 1U) : 1);
    return (readable || input_has_ended(tty) ? POLL_READABLE : 0) |
           (output_room(end) ? POLL_WRITABLE : 0);
}

static long tty_file_ioctl(struct file *file, unsigned request, u64 argument)
{
    struct tty *tty = ((struct tty_file *)file->private)->tty;
    if (tty->hung_up)
        return request == TIOCSPGRP ? -ENOTTY : -EIO;
    return tty_ioctl(tty, false, request, argument);
}

static void tty_release(struct file *file)
{
    struct tty *tty = ((struct tty_file *)file->private)->tty;
    kfree(file->private);
    if (--tty->open_count)
        return;
    tty->deserted = true;
    wake_all(&tty->master_queue, 0);
    tty_free_if_unused(tty);
}

static const struct file_ops tty_ops = {
    .read = tty_read,
    .write = tty_write,
    .poll = tty_poll,
    .ioctl = tty_file_ioctl,
    .release = tty_release,
};

static long master_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    struct tty *tty = file->private;
    if (!out->left)
        return 0;
    while (!tty->output->queued.size) {
        int error = tty->deserted ? -EIO : file_wait(file);
        if (error)
            return error;
    }
    size_t count = bytes_drain(&tty->output->queued, out, SIZE_MAX);
    wake_all(&tty->queue, POLL_WRITABLE);
    return count_or_error(count, -EFAULT);
}

static long master_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    struct tty *tty = file->private;
    size_t done = 0;
    int error = 0;
    while (in->left && !error) {
        if (tty->typed.size == TTY_BUFFER_SIZE) {
            error = tty->deserted ? -EIO : file_wait(file);
            continue;
        }
        size_t count = bytes_fill(&tty->typed, in, TTY_BUFFER_SIZE - tty->typed.size);
        tty_process_input(tty);
        done += count;
        error = count ? 0 : -EFAULT;
    }
    return count_or_error(done, error);
}

static unsigned master_poll(struct file *file)
{
    const struct tty *tty = file->private;
    return (tty->output->queued.size ? POLL_READABLE : 0) | (tty->deserted ? POLLHUP : 0) |
           (tty->typed.size < TTY_BUFFER_SIZE ? POLL_WRITABLE : 0);
}

static long master_file_ioctl(struct file *file, unsigned request, u64 argument)
{
    return tty_ioctl(file->private, true, request, argument);
}

static void master_release(struct file *file)
{
    struct tty *tty = file->private;
    pts_withdraw(tty->number);
    tty_hang_up(tty);
    tty_free_if_unused(tty);
}

static const struct file_ops master_ops = {
    .read = master_read,
    .write = master_write,
    .poll = master_poll,
    .ioctl = master_file_ioctl,
    .release = master_release,
};

static int open_master(struct file *file)
{
    struct tty *tty = tty_create();
    if (!tty)
        return -ENOSPC;
    tty->locked = true;
    file->ops = &master_ops;
    file->private = tty;
    file->queue = &tty->master_queue;
    return 0;
}

static struct tty *tty_find(unsigned major, unsigned minor)
{
    if (major == TTY_MAJOR)
        return minor == TTY_MINOR ? current->process->tty : minor == CONSOLE_MINOR ? console : NULL;
    list_for_each (tty, &ttys, struct tty, link) {
        if (tty->number == minor)
            return tty;
    }
    return NULL;
}

int tty_open(struct file *file, unsigned major, unsigned minor)
{
    if (major == TTY_MAJOR && minor == PTMX_MINOR)
        return open_master(file);
    struct tty *tty = tty_find(major, minor);
    if (!tty)
        return -ENXIO;
    if (tty->locked || tty->hung_up)
        return -EIO;
    struct tty_file *end = kalloc(sizeof *end);
    *end = (struct tty_file){tty, tty->output};
    file->ops = &tty_ops;
    file->private = end;
    file->queue = &tty->queue;
    tty->open_count++;
    tty->deserted = false;
    if (!(file->flags & O_NOCTTY) && file_is_readable(file) && !input_has_ended(tty))
        tty_acquire(tty);
    return 0;
}

static int open_by_number(unsigned number, unsigned flags, struct file **file)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/pts/%u", number);
    return file_open(path, flags, 0, file);
}

int tty_open_peer(const struct tty *tty, unsigned flags)
{
    struct file *file;
    int error = open_by_number(tty->number, flags & (O_ACCMODE | O_NOCTTY | O_NONBLOCK), &file);
    return error ?: fd_install(file, flags & O_CLOEXEC);
}

struct tty *tty_create_console(struct virtio_device *stdio, struct output *screen)
{
    console = tty_create();
    assert(console);
    console->console = stdio;
    console->output = screen;
    console->mode.c_iflag |= IUTF8;
    return console;
}

struct file *tty_open_console(struct output *errors)
{
    struct file *file;
    int error = open_by_number(console->number, O_RDWR, &file);
    if (error)
        panic("cannot open the console: error %d", -error);
    if (errors)
        ((struct tty_file *)file->private)->output = errors;
    return file;
}
