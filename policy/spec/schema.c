/* docs/spec.md says what each key means. policy/table/ checks the values. */
#include "policy/spec/schema.h"

#define REQUIRED .required = true
#define KEYS(...)                                                                                  \
    .kind = TYPE_RECORD, .keys = (const struct schema_key[])                                       \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
#define CHOICES(...)                                                                               \
    .kind = TYPE_CHOICE, .choices = (const struct type *const[])                                   \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

/* clang-format off */
static const struct type text = {TYPE_TEXT, .example = "text (quote it if it holds \": \" or brackets)"};
static const struct type host_path = {TYPE_HOST_PATH, .example = "a path"};
static const struct type guest_path = {TYPE_GUEST_PATH, .example = "a path such as /app"};
static const struct type flag = {TYPE_FLAG, .example = "true or false"};
static const struct type count = {TYPE_COUNT, .example = "a whole number such as 100"};
static const struct type cpu_count = {TYPE_COUNT, .example = "a whole number such as 4 (for a share of one core, set cpu)"};
static const struct type port = {TYPE_COUNT, .example = "a port of the task, such as 8000 (the host's address is given to run, with --bind)"};
static const struct type size = {TYPE_QUANTITY, "a size such as 256MiB", .measure = &in_bytes};
static const struct type duration = {TYPE_QUANTITY, "a duration such as 30s", .measure = &in_ms};
static const struct type rate = {TYPE_QUANTITY, "a rate such as 50MiB/s", .measure = &in_rate};
static const struct type share = {TYPE_QUANTITY, "a percentage such as 50%", .measure = &in_percent};
static const struct type texts = {TYPE_LIST, "a list such as [one, two]", .item = &text};
static const struct type env = {TYPE_NAMED, "a mapping such as {LANG: C.UTF-8}", .item = &text};

static const struct type file = {
    KEYS({"from", &host_path, REQUIRED},
         {"to", .type = &text}),
    .example = "a path, or {from: main.py, to: /app/main.py}",
    .has_short_form = true,
};
static const struct type files = {TYPE_LIST, "a list such as [main.py]", .item = &file};

static const struct type limits = {
    KEYS({"memory", &size, .fallback = "512MiB"},
         {"time", &duration, .fallback = "10m"},
         {"output", &size, .fallback = "1GiB"},
         {"scratch", .type = &size},
         {"cpus", .type = &cpu_count},
         {"cpu_time", .type = &duration},
         {"cpu", .type = &share},
         {"disk_rate", .type = &rate},
         {"net_rate", .type = &rate}),
    .example = "a mapping such as {memory: 256MiB, time: 30s}",
};

static const struct type read_rule = {
    KEYS({"rule", &text, REQUIRED}),
    .example = "a rule such as GET /items/**",
    .has_short_form = true,
};
static const struct type write_rule = {
    KEYS({"rule", &text, REQUIRED},
         {"dry_run", .type = &text}),
    .example = "a rule such as POST /items, or {rule: POST /items, dry_run: dryRun=All}",
    .has_short_form = true,
};
static const struct type read_rules = {TYPE_LIST, "a list such as [GET /**]", .item = &read_rule};
static const struct type write_rules = {TYPE_LIST, "a list such as [POST /a]", .item = &write_rule};

static const struct type header_secret = {
    KEYS({"header", &text, REQUIRED},
         {"format", &text, .fallback = "{}"}),
};
static const struct type basic_secret = {
    KEYS({"basic", &text, REQUIRED}),
};
static const struct type sigv4_secret = {
    KEYS({"sigv4", &text, REQUIRED},
         {"region", &text, REQUIRED}),
};
static const struct type secret = {
    CHOICES(&header_secret, &basic_secret, &sigv4_secret),
    .example = "a mapping such as {header: Authorization, format: \"Bearer {}\"}; the secret "
               "itself is given to run, with --secret",
};
static const struct type identity = {
    KEYS({"audience", &text, REQUIRED},
         {"lifetime", &duration, .fallback = "5m"},
         {"header", &text, .fallback = "Authorization"},
         {"format", &text, .fallback = "Bearer {}"}),
    .example = "a mapping such as {audience: my-api}",
};
static const struct type budget = {
    KEYS({"requests", .type = &count},
         {"bytes", .type = &size}),
    .example = "a mapping such as {requests: 100, bytes: 10MiB}",
};

static const struct type input_grant = {
    KEYS({"input", &guest_path, REQUIRED}),
};
static const struct type output_grant = {
    KEYS({"output", &guest_path, REQUIRED},
         {"size", &size, .fallback = "1GiB"}),
};
static const struct type volume_grant = {
    KEYS({"volume", &guest_path, REQUIRED},
         {"size", &size, .fallback = "1GiB"}),
};
static const struct type disk_grant = {
    KEYS({"disk", &guest_path, REQUIRED},
         {"write", &flag, .fallback = "false"}),
};
static const struct type tcp_grant = {
    KEYS({"tcp", &text, REQUIRED},
         {"address", .type = &text},
         {"timeout", .type = &duration},
         {"expires", .type = &duration},
         {"budget", .type = &budget}),
};
static const struct type url_grant = {
    KEYS({"url", &text, REQUIRED},
         {"address", .type = &text},
         {"ca", .type = &host_path},
         {"read", &read_rules, .fallback = ""},
         {"write", &write_rules, .fallback = ""},
         {"websocket", &texts, .fallback = ""},
         {"graphql", .type = &text},
         {"secret", .type = &secret},
         {"identity", .type = &identity},
         {"timeout", .type = &duration},
         {"expires", .type = &duration},
         {"budget", .type = &budget}),
};
static const struct type listen_grant = {
    KEYS({"listen", &port, REQUIRED},
         {"expires", .type = &duration},
         {"budget", .type = &budget}),
};
static const struct type grant = {
    CHOICES(&input_grant, &output_grant, &volume_grant, &disk_grant, &tcp_grant, &url_grant,
            &listen_grant),
    .example = "a mapping such as {input: /in}",
};
static const struct type grants = {TYPE_NAMED, "a mapping such as {data: {input: /in}}", .item = &grant};

static const struct type bands = {TYPE_NAMED, "a mapping such as {observe: [api.read]}", .item = &texts};
static const struct type after_denials = {
    KEYS({"after_denials", &count, REQUIRED},
         {"to", &text, REQUIRED}),
};
static const struct type after_use = {
    KEYS({"after_use", &text, REQUIRED},
         {"to", &text, REQUIRED}),
};
static const struct type narrowing = {
    CHOICES(&after_denials, &after_use),
    .example = "a mapping such as {after_denials: 3, to: observe}",
};
static const struct type narrow = {TYPE_LIST, "a list such as [{after_use: db, to: quiet}]", .item = &narrowing};

const struct type spec_type = {
    KEYS({"cordon", &count, REQUIRED},
         {"program", .type = &host_path},
         {"args", .type = &texts},
         {"env", &env, .fallback = ""},
         {"params", &texts, .fallback = ""},
         {"workdir", .type = &guest_path},
         {"user", .type = &text},
         {"base", .type = &host_path},
         {"files", &files, .fallback = ""},
         {"spawn", &flag, .fallback = "false"},
         {"kernel", .type = &host_path},
         {"limits", &limits, .fallback = ""},
         {"grants", &grants, .fallback = ""},
         {"bands", &bands, .fallback = ""},
         {"start_band", .type = &text},
         {"narrow", &narrow, .fallback = ""}),
    .example = "a mapping that starts with \"cordon: 1\" (to run a program without a spec: "
               "cordon run -- PROGRAM)",
};
/* clang-format on */
