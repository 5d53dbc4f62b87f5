/* Terminals: job control, and the ioctls. */
#include <linux/tty.h>

#include "guest/ipc/stream.h"
#include "guest/ipc/tty.h"
#include "guest/proc/lifecycle.h"

int tty_check_foreground(struct tty *tty, int signal)
{
    struct process *process = current->process;
    if (process->tty != tty || !tty->foreground || process->group == tty->foreground)
        return 0;
    if (signal_is_shunned(signal))
        return signal == SIGTTIN ? -EIO : 0;
    if (group_is_orphaned(process->group))
        return -EIO;
    signal_group(process->group, signal);
    return -ERESTARTSYS;
}

void tty_signal(struct tty *tty, int signal)
{
    if (tty->foreground && (signal != SIGTSTP || !group_is_orphaned(tty->foreground)))
        signal_group(tty->foreground, signal);
}

int tty_acquire(struct tty *tty)
{
    struct process *process = current->process;
    if (process->pid != process->session || process->tty || tty->session)
        return -EPERM;
    process->tty = tty;
    tty->session = process->session;
    tty->foreground = process->group;
    return 0;
}

void tty_disown(struct tty *tty)
{
    list_for_each (process, &processes, struct process, link) {
        if (process->tty == tty)
            process->tty = NULL;
    }
    tty->session = tty->foreground = 0;
}

void tty_hang_up(struct tty *tty)
{
    struct process *leader = tty->session ? process_find(tty->session) : NULL;
    if (leader && !leader->zombie) {
        signal_process(leader, SIGHUP);
        signal_process(leader, SIGCONT);
    }
    tty_disown(tty);
    tty_flush_input(tty);
    tty->hung_up = true;
    wake_all(&tty->queue, 0);
}

void tty_leader_leaves(struct process *leader)
{
    struct tty *tty = leader->tty;
    tty_signal(tty, SIGHUP);
    tty_signal(tty, SIGCONT);
    tty_disown(tty);
}

static void set_size(struct tty *tty, struct winsize size)
{
    bool changed = __builtin_memcmp(&tty->size, &size, sizeof size) != 0;
    tty->size = size;
    if (changed)
        tty_signal(tty, SIGWINCH);
}

void tty_refresh_size(struct tty *tty)
{
    static u32 last; /* so that a size which the program has set stands until the host's changes */
    u32 config = virtio_read_config(tty->console, 0);
    struct winsize size = {.ws_col = (u16)config, .ws_row = (u16)(config >> 16)};
    if (config && !last)
        tty->size = size;
    else if (config != last)
        set_size(tty, size);
    last = config;
}

static int apply_mode(struct tty *tty, struct termios2 mode, bool flush)
{
    if (flush)
        tty_flush_input(tty);
    mode.c_cflag = (mode.c_cflag & ~(unsigned)(CSIZE | PARENB)) | CS8 | CREAD;
    tty_set_mode(tty, &mode);
    return 0;
}

static int set_mode(struct tty *tty, uaddr address, size_t size, bool flush)
{
    struct termios2 mode = tty->mode;
    if (copy_from_user(&mode, address, size))
        return -EFAULT;
    return apply_mode(tty, mode, flush);
}

/* System V's struct termio has the low half of each word of flags, and the first characters. */
static int get_old_mode(const struct tty *tty, uaddr address)
{
    const struct termios2 *mode = &tty->mode;
    struct termio old = {(u16)mode->c_iflag, (u16)mode->c_oflag, (u16)mode->c_cflag,
                         (u16)mode->c_lflag, mode->c_line,       {0}};
    __builtin_memcpy(old.c_cc, mode->c_cc, sizeof old.c_cc);
    return copy_to_user(address, &old, sizeof old);
}

static int set_old_mode(struct tty *tty, uaddr address, bool flush)
{
    struct termio old;
    if (copy_from_user(&old, address, sizeof old))
        return -EFAULT;

    const tcflag_t high_half = 0xffff0000;
    struct termios2 mode = tty->mode;
    mode.c_iflag = (mode.c_iflag & high_half) | old.c_iflag;
    mode.c_oflag = (mode.c_oflag & high_half) | old.c_oflag;
    mode.c_cflag = (mode.c_cflag & high_half) | old.c_cflag;
    mode.c_lflag = (mode.c_lflag & high_half) | old.c_lflag;
    __builtin_memcpy(mode.c_cc, old.c_cc, sizeof old.c_cc);
    return apply_mode(tty, mode, flush);
}

static int set_foreground(struct tty *tty, uaddr address)
{
    int group;
    if (current->process->tty != tty)
        return -ENOTTY;
    if (copy_from_user(&group, address, sizeof group))
        return -EFAULT;
    if (group < 0)
        return -EINVAL;
    list_for_each (process, &processes, struct process, link) {
        if (process->group != group && process->pid != group)
            continue;
        if (process->session != tty->session)
            return -EPERM;
        tty->foreground = group;
        return 0;
    }
    return -ESRCH;
}

static int flush_queues(struct tty *tty, bool master, u64 which)
{
    if (which > TCIOFLUSH)
        return -EINVAL;
    /* What one end has written has already arrived, so only the other can discard it. */
    if (which == TCOFLUSH)
        return 0;
    if (master) {
        bytes_drop(&tty->output->queued, SIZE_MAX);
        wake_all(&tty->queue, POLL_WRITABLE);
    } else {
        tty_flush_input(tty);
    }
    return 0;
}

static int control_flow(struct tty *tty, u64 action)
{
    if (action == TCOOFF || action == TCOON) {
        tty_set_stopped(tty, action == TCOOFF);
    } else if (action == TCIOFF || action == TCION) {
        tty_put(tty, tty->output, &tty->mode.c_cc[action == TCIOFF ? VSTOP : VSTART], 1);
        tty_send(tty, tty->output);
    } else {
        return -EINVAL;
    }
    return 0;
}

/* The requests that a background process may not make. */
static long change_ioctl(struct tty *tty, bool master, unsigned request, u64 argument)
{
    int error = master && request != TIOCSPGRP ? 0 : tty_check_foreground(tty, SIGTTOU);
    if (error)
        return error == -EIO && request == TIOCSPGRP ? -ENOTTY : error;
    switch (request) {
    case TCSETS:
    case TCSETSW:
    case TCSETSF:
        return set_mode(tty, argument, sizeof(struct termios), request == TCSETSF);
    case TCSETS2:
    case TCSETSW2:
    case TCSETSF2:
        return set_mode(tty, argument, sizeof(struct termios2), request == TCSETSF2);
    case TCSETA:
    case TCSETAW:
    case TCSETAF:
        return set_old_mode(tty, argument, request == TCSETAF);
    case TIOCSPGRP:
        return set_foreground(tty, argument);
    case TCFLSH:
        return flush_queues(tty, master, argument);
    case TCXONC:
        return control_flow(tty, argument);
    default:
        return 0; /* a break means nothing here, and output needs no draining */
    }
}

static long master_ioctl(struct tty *tty, unsigned request, u64 argument)
{
    int value;
    switch (request) {
    case TIOCGPTN:
        return int_to_user(argument, tty->number);
    case TIOCGPTLCK:
        return int_to_user(argument, tty->locked);
    case TIOCSPTLCK:
        if (copy_from_user(&value, argument, sizeof value))
            return -EFAULT;
        tty->locked = value;
        return 0;
    case TIOCGPKT: /* there is no packet mode */
        return int_to_user(argument, 0);
    case TIOCGPTPEER:
        return tty_open_peer(tty, (unsigned)argument);
    case TIOCSIG:
        if (argument != SIGINT && argument != SIGQUIT && argument != SIGTSTP)
            return -EINVAL;
        tty_signal(tty, (int)argument);
        return 0;
    default:
        return -ENOTTY;
    }
}

static long session_ioctl(struct tty *tty, bool master, unsigned request, u64 argument)
{
    struct process *process = current->process;
    bool leader = process->pid == process->session;
    if (request == TIOCSCTTY) {
        if (leader && process->tty == tty)
            return 0;
        if (leader && !process->tty && argument == 1 && capable(CAP_SYS_ADMIN))
            tty_disown(tty);
        return tty_acquire(tty);
    }
    if (process->tty != tty && (!master || request == TIOCNOTTY))
        return -ENOTTY;
    if (request == TIOCGPGRP)
        return int_to_user(argument, tty->foreground);
    if (request == TIOCGSID)
        return tty->session ? int_to_user(argument, tty->session) : -ENOTTY;
    if (leader)
        tty_leader_leaves(process);
    process->tty = NULL;
    return 0;
}

long tty_ioctl(struct tty *tty, bool master, unsigned request, u64 argument)
{
    struct winsize size;
    switch (request) {
    case TCGETS:
        return copy_to_user(argument, &tty->mode, sizeof(struct termios));
    case TCGETS2:
        return copy_to_user(argument, &tty->mode, sizeof(struct termios2));
    case TCGETA:
        return get_old_mode(tty, argument);
    case TIOCGLCKTRMIOS: /* no part of the mode can be locked */
        return copy_to_user(argument, &(struct termios){0}, sizeof(struct termios));
    case TCSETA ... TCSETAF:
    case TCSETS ... TCSETSF:
    case TCSETS2:
    case TCSETSW2:
    case TCSETSF2:
    case TIOCSPGRP:
    case TCFLSH:
    case TCXONC:
    case TCSBRK:
    case TCSBRKP:
        return change_ioctl(tty, master, request, argument);
    case TIOCSCTTY:
    case TIOCNOTTY:
    case TIOCGPGRP:
    case TIOCGSID:
        return session_ioctl(tty, master, request, argument);
    case TIOCGWINSZ:
        if (tty->console)
            tty_refresh_size(tty);
        return copy_to_user(argument, &tty->size, sizeof tty->size);
    case TIOCSWINSZ:
        if (copy_from_user(&size, argument, sizeof size))
            return -EFAULT;
        set_size(tty, size);
        return 0;
    case FIONREAD:
        return int_to_user(argument,
                           (long)(master ? tty->output->queued.size : tty_input_count(tty)));
    case TIOCOUTQ:
        return int_to_user(argument, tty->console ? (long)tty->output->queued.size : 0);
    case TIOCGETD:
        return int_to_user(argument, N_TTY);
    default:
        return master ? master_ioctl(tty, request, argument) : -ENOTTY;
    }
}
