#include "launcher/task/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A wrapper such as timeout signals its child and then its whole group, and means one signal. */
#define ECHO_NS (100 * NS_PER_MS)

/* The first are always caught. The second may be forwarded, as may any real-time signal. */
static const int caught[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                             SIGXCPU, SIGPIPE, SIGXFSZ, SIGTSTP, SIGCONT, SIGWINCH};
static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, SIGPWR};

/* A blocked signal is queued even if it was to be ignored, as under nohup. */
static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void interrupt(struct signals *signals, int number)
{
    life_end(signals->life,
             (struct ending){.by = ENDED_BY_INTERRUPT, .status = STATUS_SIGNAL_BASE + number});

    /* Nobody sends these to hurry cordon. A hang-up says only that its owner has gone. */
    if (number == SIGHUP || number == SIGXCPU)
        return;

    uint64_t now = loop_now();
    if (!signals->first_came_at)
        signals->first_came_at = now;
    if (now - signals->first_came_at > ECHO_NS)
        signals->came_again = true;
}

/* The rest are about cordon's own process: its job control, its children and its failed writes. */
static bool can_forward(int number)
{
    for (size_t i = 0; i < ARRAY_COUNT(forwarded); i++)
        if (number == forwarded[i])
            return true;
    return number >= SIGRTMIN && number <= SIGRTMAX;
}

/* One from the terminal keeps its usual meaning. So does one that the guest has no room for. */
static bool forward_signal(const struct signals *signals, const struct signalfd_siginfo *info)
{
    if (signals->to_guest < 0 || info->ssi_code == SI_KERNEL || !can_forward((int)info->ssi_signo))
        return false;

    uint8_t number = (uint8_t)info->ssi_signo;
    return write(signals->to_guest, &number, sizeof number) == sizeof number;
}

static void hear_signal(void *context)
{
    struct signals *signals = context;
    struct signalfd_siginfo info;
    if (read(signals->watch.fd, &info, sizeof info) != sizeof info)
        return;

    int number = (int)info.ssi_signo;
    if (is_ignored(number))
        return;
    if (forward_signal(signals, &info))
        return;

    switch (number) {
    case SIGTSTP:
        terminal_suspend(signals->terminal);
        terminal_refresh(signals->terminal);
        break;
    case SIGCONT:
    case SIGWINCH:
        terminal_refresh(signals->terminal);
        break;
    case SIGPIPE:
    case SIGXFSZ:
        break; /* the write that failed has its own error */
    default:
        interrupt(signals, number);
    }
}

bool signals_catch(struct signals *signals, bool forward, struct error *error)
{
    int ends[2] = {-1, -1};
    if (forward && pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno(error, "cannot make a pipe for signals");
    signals->for_guest = ends[0];
    signals->to_guest = ends[1];

    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    for (int number = 1; forward && number < NSIG; number++)
        if (can_forward(number))
            sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, NULL);

    int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        return fail_errno(error, "cannot watch for signals");

    loop_watch(&signals->life->loop, &signals->watch, fd, POLLIN, hear_signal, signals);
    return true;
}
