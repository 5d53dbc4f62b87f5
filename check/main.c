/* cordon-check, which is `cordon check`: makes every attempt, and reports. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "check/claims.h"
#include "cli/commands.h"
#include "vmm/backend.h"

static const struct claim *const claims[] = {
    &claim_boundary, &claim_authority, &claim_size,          &claim_image,
    &claim_limits,   &claim_leftovers, &claim_configuration,
};

static const struct {
    const char *name, *words;
    int status;
} verdicts[] = {
    [VERDICT_NOT_TRIED] = {"not_tried", "not tried", 0},
    [VERDICT_HOLDS] = {"holds", "holds", 0},
    [VERDICT_BACKEND] = {"not_met", "NOT MET by this host's KVM backend", 3},
    [VERDICT_BROKEN] = {"broken", "BROKEN", 1},
};

static void note_signal(int number)
{
    lab_interrupted = number;
}

static void handle_signals(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
        sigaction(endings[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
}

/* An operand names one attempt by its id, or all those of a claim by its number. */
static bool names(const char *operand, size_t number, const struct attempt *attempt)
{
    return strcmp(operand, attempt->id) == 0 || (operand[0] == '0' + (int)number && !operand[1]);
}

static bool is_chosen(const struct words *operands, size_t number, const struct attempt *attempt)
{
    for (size_t i = 0; i < operands->count; i++)
        if (names(operands->items[i], number, attempt))
            return true;
    return operands->count == 0;
}

static bool has_chosen(const struct words *operands, size_t number)
{
    for (size_t i = 0; i < claims[number - 1]->count; i++)
        if (is_chosen(operands, number, &claims[number - 1]->attempts[i]))
            return true;
    return false;
}

static bool check_operands(const struct words *operands, struct error *error)
{
    for (size_t i = 0; i < operands->count; i++) {
        bool known = false;
        for (size_t number = 1; number <= ARRAY_COUNT(claims); number++)
            known |= has_chosen(&(struct words){&operands->items[i], 1}, number);
        if (!known)
            return fail(error,
                        "%s is neither a claim's number, from 1 to 7, nor the id of an attempt, as "
                        "`cordon check --json` prints them",
                        operands->items[i]);
    }
    return true;
}

/* Adds the claim to `report`, and prints it as it goes if `aloud`. */
static enum verdict try_claim(struct lab *lab, const struct words *operands, size_t number,
                              json_t *report, bool aloud)
{
    const struct claim *claim = claims[number - 1];
    enum verdict worst = VERDICT_HOLDS;
    json_t *attempts = json_array();
    if (aloud)
        printf("Claim %zu: %s\n", number, claim->title);
    for (size_t i = 0; i < claim->count && !lab_interrupted; i++) {
        const struct attempt *attempt = &claim->attempts[i];
        if (!is_chosen(operands, number, attempt))
            continue;
        SCOPED_BUFFER evidence = {0};
        enum verdict verdict = attempt->make(lab, attempt, &evidence);
        worst = MAX(worst, verdict);
        json_t *entry = json_pack("{ss ss ss}", "id", attempt->id, "attempt", attempt->text,
                                  "verdict", verdicts[verdict].name);
        json_set_text(entry, "evidence", evidence.data);
        json_array_append_new(attempts, entry);
        if (aloud && !lab_interrupted)
            printf("  %s\n    %s: %s\n", attempt->text, verdicts[verdict].words, evidence.data);
        fflush(stdout);
    }
    if (aloud && !lab_interrupted)
        printf("  Verdict on claim %zu: %s\n\n", number, verdicts[worst].words);
    json_array_append_new(report,
                          json_pack("{si ss ss so}", "claim", (int)number, "title", claim->title,
                                    "verdict", verdicts[worst].name, "attempts", attempts));
    return worst;
}

static int try_all(struct lab *lab, const struct words *operands, bool as_json)
{
    json_t *list = json_array();
    json_t *report =
        json_pack("{si ss so}", "version", 1, "backend", backend_name(), "claims", list);
    enum verdict each[ARRAY_COUNT(claims)], worst = VERDICT_HOLDS;
    for (size_t i = 0; i < ARRAY_COUNT(claims); i++) {
        each[i] = has_chosen(operands, i + 1) ? try_claim(lab, operands, i + 1, list, !as_json)
                                              : VERDICT_HOLDS;
        worst = MAX(worst, each[i]);
        if (lab_interrupted) {
            json_decref(report);
            return STATUS_REFUSED;
        }
    }
    json_object_set_new(report, "exit", json_integer(verdicts[worst].status));
    for (size_t i = 0; i < ARRAY_COUNT(claims) && !as_json; i++)
        if (has_chosen(operands, i + 1))
            printf("%zu  %-40s%s\n", i + 1, claims[i]->title, verdicts[each[i]].words);
    bool written =
        as_json ? json_write_line(STDOUT_FILENO, report) : fflush(stdout) == 0 && !ferror(stdout);
    if (!written)
        say("cannot write to stdout: %s", strerror(errno));
    json_decref(report);
    return written ? verdicts[worst].status : STATUS_REFUSED;
}

int main(int argc, char **argv)
{
    struct options options;
    struct error error;
    if (argc < 2 || strcmp(argv[1], "check") != 0) {
        say("run this program as `cordon check`");
        return STATUS_REFUSED;
    }
    if (!command_parse(command_find("check"), argv + 2, &options, &error) ||
        !check_operands(&options.operands, &error)) {
        say("%s", error.text);
        return STATUS_REFUSED;
    }
    handle_signals();
    struct lab lab = {0};
    int status = STATUS_REFUSED;
    if (lab_open(&lab, &error))
        status = try_all(&lab, &options.operands, option_value(&options, OPTION_JSON));
    else if (!lab_interrupted)
        say("%s", error.text);
    lab_close(&lab);
    options_free(&options);
    return lab_interrupted ? STATUS_SIGNAL_BASE + lab_interrupted : status;
}
