/*
 * The whole monitor, from monitor_main on, over a false KVM (kvm.h). An input is a byte of MODE_*
 * bits and then moves, each a letter and its operands, with their widths in bytes.
 *
 * The guest's, where a queue is a device's number times 16, plus its own:
 *
 *   c cpu:1                                   the vCPU that makes the next moves
 *   m offset:3 size:1 bytes                   writes to RAM
 *   d queue:1 index:1 offset:3 size:4 flags:1 a descriptor; `next` is the following one
 *   o queue:1 head:1                          offers a chain, and notifies
 *   b queue:1 index:1 offset:3 size:2         both, for one buffer
 *   q queue:1 type:1 sector:1 offset:3 sectors:1   a whole disk request
 *   r queue:1 register:1 value:4              writes a device's register
 *   a offset:4 form:1 value:8                 any access. The form is a width, plus 16 to write.
 *   i (the same, twice)                       one instruction with two accesses
 *   n cpu:1, k set:1                          starts a vCPU, and wakes some
 *   t ms:1, w ms:1                            sets the alarm, and waits
 *   e value:3, x                              powers off, and a triple fault
 *
 * The launcher's and the host's:
 *
 *   G, U, F                                   run, run until idle, and finish
 *   C, B step:1, D step:1, P step:1, S        checkpoint, roll back, release, protect, and save
 *   R offset:2 size:1 bytes                   a new monitor resumes the save, with this overwritten
 *   H, Z, O step:1                            holds or releases the streams, resizes, hands over
 *   I, T                                      input and a frame arrive, and time passes
 *   L, J cpu:1                                threads stop or start running by themselves; one runs
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "image/build/seal.h"
#include "tests/fuzz/kvm.h"
#include "tests/fuzz/lifetime.h"
#include "tests/fuzz/monitor_guest.h"
#include "vmm/disk.h"
#include "vmm/protocol.h"

#define MODE_STEPPED   1
#define MODE_LIVE      2
#define MODE_WARM      4 /* it saves a warm start on its way */
#define MODE_THROTTLED 8
#define MODE_LARGE     0xc0 /* both bits: some RAM is attached only when it is touched */

#define DISK_SIZE    (32 * KIB + 512)
#define OUTPUT_LIMIT 5000
#define STEPS_MAX    16
#define MONITORS_MAX 3
#define TURNS_MAX    10000

enum {
    LOWER,
    SPILL,
    EXPORT,
    DISK,
    NET,
    GRANTS
};

/* All of a guest that a checkpoint is to bring back. */
struct state {
    uint64_t guest; /* a hash of RAM, the vCPUs, the devices, and the spill and scratch disks */
    uint64_t disk;  /* and of the raw one, which a save leaves out */
};

/* One monitor, and the launcher's side of it. */
struct run {
    int channel, input, frames;
    int streams[3];
    int files[GRANTS], scratch;
    bool has_ended, takes_questions, holds, has_handed_over, owes_scratch;

    int question; /* that has no answer yet, or -1 */
    uint64_t step;
    int draft; /* of a save or a warm start */
    struct state steps[STEPS_MAX];
    bool is_kept[STEPS_MAX];
    size_t step_count;
};

static struct stage {
    uint8_t mode;
    unsigned cpu, monitors;
    bool is_lazy;
    char secret[16]; /* the task's data */
    struct image image;
    struct run run;

    int saved; /* the latest whole file, or -1 */
    enum monitor_start saved_for;
    struct state saved_state;
    bool is_forged; /* for good, since later saves come from that guest */
} * stage;

/* Invariants. */

static uint64_t hash_disk(int fd, uint64_t hash)
{
    static char bytes[DISK_SIZE];
    memset(bytes, 0, sizeof bytes);
    REQUIRE(file_status(fd).st_size <= (off_t)DISK_SIZE);
    REQUIRE(fd < 0 || disk_read(fd, bytes, sizeof bytes, 0, &(struct error){""}));
    return XXH3_64bits_withSeed(bytes, sizeof bytes, hash);
}

static struct state observe(void)
{
    const struct bus *bus = &kvm_machine()->bus;
    uint64_t hash = XXH3_64bits(bus->ram.host, bus->ram.size) + bus->started;
    FOR_EACH_CPU (number, bus->started)
        hash = hash * 31 + kvm_progress(number);
    for (size_t i = 0; i < bus->device_count; i++)
        hash = XXH3_64bits_withSeed(&bus->devices[i]->registers, sizeof(struct virtio_registers),
                                    hash);

    hash = hash_disk(stage->run.files[SPILL], hash_disk(stage->run.scratch, hash));
    return (struct state){hash, hash_disk(stage->run.files[DISK], 0)};
}

static void keep_draft(enum monitor_start start)
{
    stage->saved = stage->run.draft;
    stage->saved_for = start;
}

static void judge_warm_start(void)
{
    CLEANUP(buffer_free) struct buffer file = {0};
    file_take(dup(stage->saved), &file);
    REQUIRE(!memmem(file.data, file.size, stage->secret, sizeof stage->secret));
}

static void judge_answer(struct run *run, bool is_done)
{
    struct state *step = &run->steps[run->step];
    REQUIRE(run->question >= 0);

    if (run->question == MONITOR_CHECKPOINT && is_done) {
        *step = observe();
        run->is_kept[run->step] = true;
    } else if (run->question == MONITOR_SAVE && is_done) {
        keep_draft(MONITOR_RESUMES);
        stage->saved_state = observe();
    } else if (run->question == MONITOR_ROLL_BACK || run->question == MONITOR_RELEASE) {
        /* So few steps always fit, and so none is ever dropped. */
        REQUIRE(is_done == run->is_kept[run->step]);
        run->is_kept[run->step] = is_done && run->question == MONITOR_ROLL_BACK;
    }

    if (run->question == MONITOR_ROLL_BACK && is_done) {
        struct state now = observe();
        REQUIRE(now.guest == step->guest && now.disk == step->disk);
    }
    run->question = -1;
}

static void judge_ending(const struct run *run, const struct outcome *outcome)
{
    /* The host is sound, so only a forged file can make the monitor fail. */
    REQUIRE(outcome->kind != OUTCOME_RUNNING &&
            (outcome->kind != OUTCOME_FAILED || stage->is_forged));

    off_t counted = stage->mode & MODE_LIVE ? 0 : file_status(run->streams[1]).st_size;
    REQUIRE(counted + file_status(run->streams[2]).st_size <= OUTPUT_LIMIT);

    char lower[sizeof stage->secret + 1];
    REQUIRE(pread(run->files[LOWER], lower, sizeof lower, 0) == sizeof stage->secret);
    REQUIRE(memcmp(lower, stage->secret, sizeof stage->secret) == 0);
    hash_disk(run->files[DISK], hash_disk(run->files[SPILL], hash_disk(run->scratch, 0)));
}

/* The monitor's reports are judged as it makes them, before it can do anything else. */
__typeof__(channel_send) __wrap_channel_send, __real_channel_send;

bool __wrap_channel_send(int channel, uint32_t type, const void *data, size_t size)
{
    if (!stage || channel != FD_CHANNEL)
        return __real_channel_send(channel, type, data, size);

    struct run *run = &stage->run;
    const struct monitor_answer *answer = data;
    bool has_more_requests = poll(&(struct pollfd){FD_CHANNEL, POLLIN, 0}, 1, 0) > 0;
    if (type == MESSAGE_PAUSED || type == MESSAGE_ANSWER)
        kvm_forbid_guest(!has_more_requests);

    if (type == MESSAGE_ANSWER) {
        judge_answer(run, answer->done);
    } else if (type == MESSAGE_SAVED) {
        keep_draft(MONITOR_STARTS_WARM);
        judge_warm_start();
    } else if (type == MESSAGE_NEEDS_SCRATCH) {
        REQUIRE(run->scratch < 0 && !run->owes_scratch);
        run->owes_scratch = true;
    } else if (type == MESSAGE_HALTED) {
        /* It stands in for the answer to any question. Only a hand-over or a stop can follow. */
        run->takes_questions = false;
        if (run->question >= MONITOR_CHECKPOINT)
            run->question = -1;
    } else if (type == MESSAGE_ENDED) {
        judge_ending(run, &answer->outcome);
        run->has_ended = true;
        kvm_halt();
    }
    return true;
}

/* The launcher. */

static void send_request(uint32_t type, const void *data, size_t size, int *fds, size_t fd_count)
{
    REQUIRE(channel_send_message(stage->run.channel,
                                 &(struct message){type, (void *)data, size, fds, fd_count}));
    kvm_signal_request();
}

static int new_file(void)
{
    return file_of((struct input){0});
}

static void send_scratch(struct run *run)
{
    int fds[SCRATCH_FILES] = {new_file(), new_file()};
    run->scratch = fds[SCRATCH_DISK_FILE];
    run->owes_scratch = false;
    send_request(MESSAGE_SCRATCH, NULL, 0, fds, stage->mode & MODE_STEPPED ? SCRATCH_FILES : 1);
}

/* Runs the threads until none has anything to do. None may spin. */
static void settle(void)
{
    for (unsigned turns = 0, idle = 0; idle < KVM_CPUS; turns++) {
        REQUIRE(turns < TURNS_MAX);
        idle = kvm_turn(turns % KVM_CPUS) ? 0 : idle + 1;
        if (stage->run.owes_scratch) {
            send_scratch(&stage->run);
            idle = 0;
        }
    }
}

/* A guest that does nothing more must not keep the launcher waiting. */
static void await_answer(const struct run *run)
{
    settle();
    for (size_t turns = 0; run->question >= 0 && !run->has_ended; turns++) {
        REQUIRE(turns < TURNS_MAX && kvm_pass_time());
        settle();
    }
}

static void ask(struct run *run, enum monitor_question question, uint64_t step)
{
    await_answer(run);
    if (!run->takes_questions || run->has_ended ||
        (question == MONITOR_CHECKPOINT && step == STEPS_MAX))
        return;

    if (question == MONITOR_CHECKPOINT)
        run->step_count++;
    if (question >= MONITOR_CHECKPOINT)
        run->question = (int)question;
    if (question <= MONITOR_FINISH)
        kvm_forbid_guest(false);
    run->takes_questions = question != MONITOR_FINISH;
    run->step = step;

    if (question == MONITOR_SAVE)
        run->draft = new_file();
    send_request(question, &step, sizeof step, &run->draft, question == MONITOR_SAVE);
}

static void hand_over(struct run *run, uint8_t step)
{
    const struct monitor_handover request = {1, run->takes_questions && step < STEPS_MAX, step};
    await_answer(run);
    if (run->has_handed_over)
        return;

    run->has_handed_over = true;
    run->takes_questions = false;
    kvm_forbid_guest(false);
    send_request(MESSAGE_HANDOVER, &request, sizeof request, NULL, 0);
}

/* Puts one end in the place of `fd`, or at a new number for -1, and returns the other. */
static int connect_at(int *fd, int type)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0);
    *fd = *fd < 0 ? ends[0] : dup2(ends[0], *fd);
    return ends[1];
}

static struct monitor_task describe_task(const struct run *run, enum monitor_start start)
{
    uint8_t mode = stage->mode;
    struct monitor_task task = {
        .image = stage->image,
        .cpus = KVM_CPUS,
        .memory =
            (mode & MODE_LARGE) == MODE_LARGE ? MACHINE_RAM_EAGER + HUGE_PAGE : MONITOR_MEMORY_MIN,
        .output_limit = OUTPUT_LIMIT,
        .scratch = DISK_SIZE,
        .checkpoints = {.live = mode & MODE_LIVE, .stepped = mode & MODE_STEPPED, .start = start},
        .terminal_input = true,
        .device_count = GRANTS,
        .devices = {[LOWER] = {MONITOR_LOWER, run->files[LOWER], DISK_SIZE, .path = 4},
                    [SPILL] = {MONITOR_SPILL, run->files[SPILL], DISK_SIZE, .path = 4},
                    [EXPORT] = {MONITOR_EXPORT, run->files[EXPORT], DISK_SIZE, .path = 4},
                    [DISK] = {MONITOR_DISK, run->files[DISK], DISK_SIZE, true, .path = 7},
                    [NET] = {MONITOR_NET, run->files[NET], .path = 0}},
    };
    if (mode & MODE_THROTTLED)
        task.throttle = (struct throttle_limits){
            .rates = {[METER_DISK] = KIB, [METER_NET] = KIB, [METER_CPU] = NS_PER_SECOND / 2}};
    return task;
}

static void send_task(struct run *run, enum monitor_start start)
{
    static const char strings[] = "/p\0\0/v\0/d";
    struct monitor_task task = describe_task(run, start);
    task.env = task.workdir = task.user = task.ca = sizeof "/p";
    task.strings_size = sizeof strings;

    int fds[4 + GRANTS + 1] = {run->streams[0], run->streams[1], run->streams[2], stage->image.fd};
    memcpy(&fds[4], run->files, sizeof run->files);
    fds[4 + GRANTS] = start == MONITOR_BOOTS_AND_SAVES ? run->draft : stage->saved;

    send_request(MESSAGE_TASK, &task, sizeof task, fds, 4 + GRANTS + (start != MONITOR_BOOTS));
    send_request(MESSAGE_STRINGS, strings, sizeof strings, NULL, 0);
    if (start == MONITOR_RESUMES)
        send_scratch(run);
}

static void start_monitor(struct run *run, enum monitor_start start)
{
    *run = (struct run){
        .files = {file_of((struct input){stage->secret, sizeof stage->secret}), new_file(),
                  new_file(), new_file(), -1},
        .streams = {-1, new_file(), new_file()},
        .scratch = -1,
        .takes_questions = stage->mode & MODE_STEPPED,
        .question = -1,
        .draft = new_file(),
    };
    run->channel = connect_at(&(int){FD_CHANNEL}, SOCK_SEQPACKET);
    run->input = connect_at(&run->streams[0], SOCK_STREAM);
    run->frames = connect_at(&run->files[NET], SOCK_SEQPACKET);

    stage->monitors++;
    kvm_begin();
    send_task(run, start);
    settle();
    REQUIRE(!run->has_ended || stage->is_forged || start == MONITOR_STARTS_WARM);
}

static void stop_monitor(struct run *run)
{
    await_answer(run);
    send_request(MESSAGE_STOP, NULL, 0, NULL, 0);
    run->question = MONITOR_RUN; /* which nothing answers but the end */
    await_answer(run);
    kvm_end();
}

static void resume(struct run *run, struct input *input)
{
    uint64_t offset = MONITOR_FILE_OFFSET + input_number(input, 2);
    struct input bytes = input_bytes(input, input_byte(input));
    await_answer(run);
    if (stage->saved < 0 || stage->monitors == MONITORS_MAX)
        return;

    stop_monitor(run);
    stage->is_forged |= bytes.size > 0;
    REQUIRE(pwrite_all(stage->saved, bytes.data, bytes.size, offset));
    start_monitor(run, stage->saved_for);

    if (stage->saved_for == MONITOR_RESUMES && !stage->is_forged)
        REQUIRE(observe().guest == stage->saved_state.guest);
}

static void bring_input(const struct run *run)
{
    char frame[64] = {0};
    memcpy(frame, stage->secret, sizeof stage->secret);
    send(run->input, stage->secret, sizeof stage->secret, 0);
    send(run->frames, frame, sizeof frame, 0);
    while (recv(run->frames, frame, sizeof frame, 0) > 0)
        continue;
}

static void move(struct run *run, struct input *input)
{
    static const char questions[] = {
        [MONITOR_RUN] = 'G',     [MONITOR_RUN_UNTIL_IDLE] = 'U', [MONITOR_FINISH] = 'F',
        [MONITOR_PROTECT] = 'P', [MONITOR_CHECKPOINT] = 'C',     [MONITOR_ROLL_BACK] = 'B',
        [MONITOR_RELEASE] = 'D', [MONITOR_SAVE] = 'S',
    };
    uint8_t letter = input_byte(input);
    const char *question = letter ? memchr(questions, letter, sizeof questions) : NULL;

    if (question) {
        uint64_t step = strchr("BDP", letter) ? input_byte(input) % STEPS_MAX : 0;
        ask(run, (enum monitor_question)(question - questions),
            letter == 'C' ? run->step_count : step);
    } else if (letter == 'R') {
        resume(run, input);
    } else if (letter == 'O') {
        hand_over(run, input_byte(input));
    } else if (letter == 'H' || letter == 'Z') {
        await_answer(run);
        run->holds ^= letter == 'H';
        uint32_t type = letter == 'Z' ? MESSAGE_RESIZE
                        : run->holds  ? MESSAGE_HOLD
                                      : MESSAGE_RELEASE;
        send_request(type, &(struct console_size){0}, sizeof(struct console_size), NULL, 0);
    } else if (letter == 'I') {
        bring_input(run);
    } else if (letter == 'T') {
        kvm_pass_time();
    } else if (letter == 'L') {
        stage->is_lazy = !stage->is_lazy;
    } else if (letter == 'J') {
        kvm_turn(input_byte(input) % KVM_CPUS);
    } else if (letter == 'c') {
        stage->cpu = input_byte(input) % KVM_CPUS;
    } else if (!run->has_ended) {
        guest_move(stage->cpu, letter, input);
    }
}

static void write_image(struct image *image)
{
    struct buffer sections[IMAGE_ROOT] = {{"t", 1, 0}, {"s", 1, 0}, guest_kernel()};
    struct error error;
    REQUIRE(seal_begin(image, new_file(), sections, &error));
    REQUIRE(ftruncate(image->fd, (off_t)(image->offsets[IMAGE_ROOT] + IMAGE_BLOCK_SIZE)) == 0);
    REQUIRE(seal_hash_root(image, IMAGE_BLOCK_SIZE, &(struct progress){0}, &error));
    REQUIRE(seal_finish(image, sections, &error));
}

static void judge_notes(void)
{
    struct buffer shown = {0};
    file_take(dup(FD_NOTES), &shown);
    REQUIRE(is_safe_to_show(&shown));
    for (const char *line = shown.data; *line; line = strchrnul(line, '\n') + 1)
        REQUIRE(strncmp(line, "cordon: ", 8) == 0 && strchr(line, '\n'));
}

void fuzz_monitor(struct input input)
{
    lifetime_begin();
    int input_of_caller = dup(FD_CHANNEL);
    struct stage fresh = {.mode = input_byte(&input), .saved = -1};
    stage = &fresh;
    if (stage->mode & MODE_LIVE)
        stage->mode |= MODE_STEPPED;
    random_fill(stage->secret, sizeof stage->secret);
    write_image(&stage->image);

    start_monitor(&stage->run, stage->mode & MODE_WARM ? MONITOR_BOOTS_AND_SAVES : MONITOR_BOOTS);
    while (input.size) {
        move(&stage->run, &input);
        if (!stage->is_lazy)
            settle();
    }
    stop_monitor(&stage->run);
    judge_notes();

    stage = NULL;
    REQUIRE(dup2(input_of_caller, FD_CHANNEL) >= 0);
    lifetime_end();
}
