/* The line discipline: editing, echo, signal characters and output processing (POSIX XBD 11). */
#include "guest/ipc/stream.h"
#include "guest/ipc/tty.h"
#include "guest/mm/heap.h"
#include "guest/proc/signal.h"

#define ENDS_LINE 0x100
#define NOT_DATA  0x200 /* an end-of-file character */
#define TAB_WIDTH 8

static bool is_control(u8 c)
{
    return c < ' ' || c == 0x7f;
}

static bool continues_character(const struct tty *tty, u8 c)
{
    return tty->mode.c_iflag & IUTF8 && (c & 0xc0) == 0x80;
}

static bool is_special(const struct tty *tty, u8 c, unsigned index)
{
    return c && c == tty->mode.c_cc[index];
}

static void track_column(struct tty *tty, u8 c)
{
    if (c == '\r' || (c == '\n' && tty->mode.c_oflag & (ONLCR | ONLRET)))
        tty->column = 0;
    else if (c == '\t')
        tty->column += TAB_WIDTH - tty->column % TAB_WIDTH;
    else if (c == '\b')
        tty->column -= tty->column > 0;
    else if (!is_control(c) && !continues_character(tty, c))
        tty->column++;
    tty->last_written = c;
}

/* Writes what one character becomes, at most TAB_WIDTH bytes, and returns how many. */
static size_t translate(const struct tty *tty, u8 c, u8 *out)
{
    unsigned flags = tty->mode.c_oflag & OPOST ? tty->mode.c_oflag : 0;
    size_t size = 0;
    if (c == '\n' && tty->console) {
        /* The host adds the carriage return. IND moves down without one. */
        if (!(flags & ONLCR) && tty->last_written != '\r') {
            out[size++] = '\033';
            c = 'D';
        }
    } else if (c == '\n' && flags & ONLCR) {
        out[size++] = '\r';
    } else if (c == '\r' && flags & ONOCR && !tty->column) {
        return 0;
    } else if (c == '\r' && flags & OCRNL) {
        c = '\n';
    } else if (c == '\t' && (flags & TABDLY) == XTABS) {
        c = ' ';
        while ((tty->column + size + 1) % TAB_WIDTH)
            out[size++] = c;
    }
    out[size++] = c;
    return size;
}

void tty_put(struct tty *tty, struct output *output, const u8 *text, size_t size)
{
    u8 staged[512];
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        count += translate(tty, text[i], staged + count);
        track_column(tty, text[i]);
        if (i + 1 == size || count > sizeof staged - TAB_WIDTH) {
            bytes_append(&output->queued, staged, count);
            count = 0;
        }
    }
}

void tty_send(struct tty *tty, struct output *output)
{
    if (tty->console)
        output_flush(output);
    else if (output->queued.size)
        wake_all(&tty->master_queue, POLL_READABLE);
}

void tty_set_stopped(struct tty *tty, bool stopped)
{
    if (tty->stopped && !stopped)
        wake_all(&tty->queue, POLL_WRITABLE);
    tty->stopped = stopped;
}

/* Echoes are dropped when nobody takes them. */
static void echo_raw(struct tty *tty, const char *text, size_t size)
{
    if (tty->output->queued.size < 2 * OUTPUT_CAPACITY &&
        (!tty->console || tty->output->device->terminal))
        tty_put(tty, tty->output, (const u8 *)text, size);
}

static unsigned echo_width(const struct tty *tty, u8 c)
{
    if (is_control(c))
        return tty->mode.c_lflag & ECHOCTL ? 2 : 0;
    return !continues_character(tty, c);
}

static void echo(struct tty *tty, u8 c)
{
    if (!(tty->mode.c_lflag & ECHO))
        return;
    if (c != '\t' && c != '\n' && echo_width(tty, c) == 2)
        echo_raw(tty, (char[]){'^', (char)(c ^ 0x40)}, 2);
    else
        echo_raw(tty, (char *)&c, 1);
}

static unsigned column_after_line(const struct tty *tty)
{
    unsigned column = tty->line_column;
    for (size_t i = tty->readable; i < tty->input_size; i++) {
        u8 c = (u8)tty->input[i];
        column += c == '\t' ? TAB_WIDTH - column % TAB_WIDTH : echo_width(tty, c);
    }
    return column;
}

/* Removes the last character of a line that is not empty. */
static void erase_character(struct tty *tty, bool visibly)
{
    u8 c;
    do
        c = (u8)tty->input[--tty->input_size];
    while (continues_character(tty, c) && tty->input_size > tty->readable);
    if (!visibly || !(tty->mode.c_lflag & ECHO))
        return;
    if (c == '\t') {
        for (unsigned i = column_after_line(tty) % TAB_WIDTH; i < TAB_WIDTH; i++)
            echo_raw(tty, "\b", 1);
    } else {
        for (unsigned i = 0; i < echo_width(tty, c); i++)
            echo_raw(tty, "\b \b", 3);
    }
}

static void erase_word(struct tty *tty)
{
    bool in_word = false;
    while (tty->input_size > tty->readable) {
        u8 c = (u8)tty->input[tty->input_size - 1], lower = c | 0x20;
        bool letter =
            c == '_' || c >= 0x80 || (c >= '0' && c <= '9') || (lower >= 'a' && lower <= 'z');
        if (in_word && !letter)
            return;
        in_word = letter;
        erase_character(tty, true);
    }
}

static void erase_line(struct tty *tty, u8 key)
{
    unsigned visible = ECHOE | ECHOK | ECHOKE;
    bool visibly = (tty->mode.c_lflag & visible) == visible;
    if (!visibly && tty->input_size > tty->readable) {
        echo(tty, key);
        if (tty->mode.c_lflag & ECHOK)
            echo(tty, '\n');
    }
    while (tty->input_size > tty->readable)
        erase_character(tty, visibly);
}

static void store(struct tty *tty, unsigned entry)
{
    /* The last place is kept for the end of the line. */
    if (tty->input_size >= TTY_LINE_SIZE - (entry & ENDS_LINE ? 0 : 1))
        return;
    if (!tty->input)
        tty->input = kalloc(TTY_LINE_SIZE * sizeof *tty->input);
    tty->input[tty->input_size++] = (u16)entry;
    if (entry & ENDS_LINE || !(tty->mode.c_lflag & ICANON))
        tty->readable = tty->input_size;
}

static void store_and_echo(struct tty *tty, unsigned entry)
{
    if (tty->input_size == tty->readable)
        tty->line_column = tty->column;
    store(tty, entry);
    echo(tty, (u8)entry);
}

static void edit(struct tty *tty, u8 c)
{
    unsigned flags = tty->mode.c_lflag;
    bool extended = flags & IEXTEN;
    if (is_special(tty, c, VERASE)) {
        if (tty->input_size == tty->readable)
            return;
        erase_character(tty, flags & ECHOE);
        if (!(flags & ECHOE))
            echo(tty, c);
    } else if (is_special(tty, c, VKILL)) {
        erase_line(tty, c);
    } else if (extended && is_special(tty, c, VWERASE)) {
        erase_word(tty);
    } else if (extended && is_special(tty, c, VLNEXT)) {
        tty->literal_next = true;
        if (flags & ECHO && flags & ECHOCTL)
            echo_raw(tty, "^\b", 2);
    } else if (extended && flags & ECHO && is_special(tty, c, VREPRINT)) {
        echo(tty, c);
        echo(tty, '\n');
        for (size_t i = tty->readable; i < tty->input_size; i++)
            echo(tty, (u8)tty->input[i]);
    } else if (c == '\n') {
        store(tty, c | ENDS_LINE);
        if (flags & (ECHO | ECHONL))
            echo_raw(tty, "\n", 1);
    } else if (is_special(tty, c, VEOF)) {
        store(tty, ENDS_LINE | NOT_DATA);
    } else {
        bool ends = is_special(tty, c, VEOL) || (extended && is_special(tty, c, VEOL2));
        store_and_echo(tty, c | (ends ? ENDS_LINE : 0));
    }
}

static bool raise_signal(struct tty *tty, u8 c)
{
    int signal = is_special(tty, c, VINTR)   ? SIGINT
                 : is_special(tty, c, VQUIT) ? SIGQUIT
                 : is_special(tty, c, VSUSP) ? SIGTSTP
                                             : 0;
    if (!signal)
        return false;
    if (!(tty->mode.c_lflag & NOFLSH))
        tty->input_size = tty->readable = 0;
    tty_set_stopped(tty, false);
    echo(tty, c);
    tty_signal(tty, signal);
    return true;
}

static void receive(struct tty *tty, u8 c)
{
    unsigned flags = tty->mode.c_iflag;
    if (flags & ISTRIP)
        c &= 0x7f;
    if (tty->literal_next) {
        tty->literal_next = false;
        store_and_echo(tty, c);
        return;
    }
    if (flags & IXON && (is_special(tty, c, VSTART) || is_special(tty, c, VSTOP))) {
        tty_set_stopped(tty, !is_special(tty, c, VSTART));
        return;
    }
    if (flags & IXON && flags & IXANY)
        tty_set_stopped(tty, false);
    if ((tty->mode.c_lflag & ISIG && raise_signal(tty, c)) || (c == '\r' && flags & IGNCR))
        return;
    if (c == '\r' && flags & ICRNL)
        c = '\n';
    else if (c == '\n' && flags & INLCR)
        c = '\r';
    if (tty->mode.c_lflag & ICANON)
        edit(tty, c);
    else
        store_and_echo(tty, c);
}

void tty_process_input(struct tty *tty)
{
    if (!tty->typed.size)
        return;
    /* One overlong line goes on being edited, since no read could make room. */
    while (tty->typed.size && (tty->input_size < TTY_LINE_SIZE - 1 || !tty->readable)) {
        u8 c;
        bytes_take(&tty->typed, &c, 1);
        receive(tty, c);
    }
    tty_send(tty, tty->output);
    if (tty->readable)
        wake_all(&tty->queue, POLL_READABLE);
    wake_all(&tty->master_queue, POLL_WRITABLE);
}

void tty_flush_input(struct tty *tty)
{
    bytes_drop(&tty->typed, SIZE_MAX);
    tty->input_size = tty->readable = 0;
    tty->literal_next = false;
    wake_all(&tty->master_queue, POLL_WRITABLE);
}

long tty_take_input(struct tty *tty, struct iter *out)
{
    u8 text[TTY_LINE_SIZE];
    size_t size = 0, used = 0;
    /* An end-of-file mark goes with the last of its line, or it would read as an empty one. */
    while (used < tty->readable && (size < out->left || tty->input[used] & NOT_DATA)) {
        u16 entry = tty->input[used++];
        if (!(entry & NOT_DATA))
            text[size++] = (u8)entry;
        if (entry & ENDS_LINE)
            break;
    }
    if (iter_put(out, text, size) != size)
        return -EFAULT;
    tty->readable -= used;
    tty->input_size -= used;
    __builtin_memmove(tty->input, tty->input + used, tty->input_size * sizeof *tty->input);
    tty_process_input(tty);
    return (long)size;
}

size_t tty_input_count(const struct tty *tty)
{
    size_t count = 0;
    for (size_t i = 0; i < tty->readable; i++)
        count += !(tty->input[i] & NOT_DATA);
    return count;
}

void tty_set_mode(struct tty *tty, const struct termios2 *mode)
{
    /* Whatever has been typed becomes readable, as one line or as plain bytes. */
    if ((tty->mode.c_lflag ^ mode->c_lflag) & ICANON) {
        for (size_t i = 0; i < tty->input_size; i++)
            tty->input[i] &= 0xff;
        if (mode->c_lflag & ICANON && tty->input_size)
            tty->input[tty->input_size - 1] |= ENDS_LINE;
        tty->readable = tty->input_size;
        tty->literal_next = false;
    }
    tty->mode = *mode;
    if (!(mode->c_iflag & IXON))
        tty_set_stopped(tty, false);
    wake_all(&tty->queue, 0);
}
