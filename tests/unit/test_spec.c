#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy/quantity.h"
#include "policy/spec.h"
#include "tests/unit/specs.h"
#include "tests/unit/unit.h"

static const char whole_spec[] =
    "cordon: 1\n"
    "program: /usr/bin/python3\n"
    "args: [/app/main.py, no, 010, ~, '']\n"
    "env: {LANG: C.UTF-8, A: 1.0}\n"
    "params: [TICKET]\n"
    "workdir: /app/\n"
    "files:\n"
    "  - /usr/lib/python3.11\n"
    "  - {from: main.py, to: /app//main.py}\n"
    "  - ./caf\xc3\xa9 data\n"
    "  - {from: a, to: /app/}\n"
    "limits: {memory: 256M, time: 1h30m}\n"
    "grants:\n"
    "  repo: {input: /in}\n"
    "  report: {output: /out, size: 64MiB}\n"
    "  cache: {volume: /cache}\n"
    "  raw: {disk: /dev/vdb, write: true}\n"
    "  db: {tcp: \"db.example.com:5432\", address: 10.0.0.0/8, budget: {bytes: 1M}}\n"
    "  github:\n"
    "    url: https://api.github.com\n"
    "    read: [GET /repos/acme/**]\n"
    "    write: [POST /repos/acme/*/issues, {rule: DELETE /x/*, dry_run: dryRun=All}]\n"
    "    graphql: /graphql\n"
    "    secret: {header: Authorization, format: \"Bearer {}\"}\n"
    "    expires: 5m\n"
    "  staging:\n"
    "    url: https://api.test:8443\n"
    "    address: 127.0.0.1\n"
    "    ca: test-ca.pem\n"
    "    websocket: [/watch]\n"
    "    identity: {audience: staging}\n"
    "  s3: {url: https://s3.test, secret: {sigv4: s3, region: eu-west-1}}\n"
    "  git: {url: https://git.test, secret: {basic: me}}\n"
    "bands:\n"
    "  observe: [github.read, staging]\n"
    "  act: [github, staging]\n"
    "start_band: observe\n"
    "narrow: [{after_denials: 3, to: observe}, {after_use: db, to: observe}]\n";

START_TEST(every_key_reaches_the_table)
{
    struct table table = table_of_spec(whole_spec);
    ck_assert_uint_eq(table.args.count, 5);
    ck_assert_str_eq(table.args.items[1], "no");
    ck_assert_str_eq(table.args.items[2], "010");
    ck_assert_str_eq(table.args.items[3], "~");
    ck_assert_str_eq(table.env.items[0], "A=1.0");
    ck_assert_str_eq(table.params.items[0], "TICKET");
    ck_assert_str_eq(table.workdir, "/app");
    ck_assert(!table.spawn);
    ck_assert_uint_eq(table.limits.memory, 256 * MIB);
    ck_assert_uint_eq(table.limits.time_ms, 5400000);
    ck_assert_uint_eq(table.limits.output, GIB);
    ck_assert(!table_grant(&table, "repo")->writable && table_grant(&table, "raw")->writable);
    ck_assert_uint_eq(table_grant(&table, "report")->size, 64 * MIB);
    ck_assert_uint_eq(table_grant(&table, "db")->most_bytes, MIB);

    const struct grant *github = table_grant(&table, "github");
    const struct grant *staging = table_grant(&table, "staging");
    ck_assert_str_eq(github->write.items[1].dry_run, "dryRun=All");
    ck_assert_str_eq(github->credential.format, "Bearer {}");
    ck_assert_uint_eq(github->expires_ms, 300000);
    ck_assert_int_eq(staging->credential.kind, CREDENTIAL_IDENTITY);
    ck_assert_str_eq(staging->ca, TABLE_CA_BEGIN "\ntest-ca.pem\n-----END CERTIFICATE-----\n");
    ck_assert_str_eq(table_grant(&table, "s3")->credential.region, "eu-west-1");
    ck_assert_str_eq(table_grant(&table, "git")->credential.user, "me");
    ck_assert_uint_eq(table.start_band->read,
                      grant_bit(&table, github) | grant_bit(&table, staging));
    ck_assert_uint_eq(table.start_band->write, grant_bit(&table, staging));
    ck_assert_ptr_eq(table.narrowings[1].after_use, table_grant(&table, "db"));
    table_free(&table);
}
END_TEST

START_TEST(files_get_their_places)
{
    struct spec spec;
    struct error error;
    ck_assert(spec_parse("s", whole_spec, strlen(whole_spec), &spec, &error));
    ck_assert_str_eq(spec.files[0].to, "/usr/lib/python3.11");
    ck_assert_str_eq(spec.files[1].to, "/app/main.py");
    ck_assert_str_eq(spec.files[2].to, "/caf\xc3\xa9 data");
    ck_assert(!spec.files[1].to_folder && spec.files[3].to_folder);
    ck_assert_uint_eq(spec.files[1].from.line, 9);
    ck_assert_uint_eq(spec.files[1].from.column, 12);
    spec_free(&spec);
}
END_TEST

#define SMILE "\xf0\x9f\x98\x80"

static const char *const same_specs[] = {
    "cordon: 1\nprogram: /p\nargs: [" SMILE "]\nlimits:\n  memory: 256MiB\n",
    "cordon: 1\r\nprogram: /p\r\nargs:\r\n- " SMILE "\r\nlimits:\r\n  memory: 256 MiB\r\n",
    "cordon: 1\rprogram: /p\rargs: [" SMILE "]\rlimits: {memory: 256mb}\r",
    "\xef\xbb\xbf---\nlimits: {memory: 256M}\nargs: ['" SMILE "']\nprogram: /p\ncordon: '1'",
    "cordon: 1 # c\nprogram: /p  \nargs: [" SMILE "]\nenv:\ngrants:\nspawn: No\n"
    "limits: {memory: 0.25G, time: 600s}\n---\n",
    "\t{\n\t\"cordon\":1,\"program\":\"\\/p\",\"args\":[\"\\ud83d\\ude00\"],\"env\":null,\n"
    "\t\"limits\":{\"memory\":\"256M\"}}\n\t",
};

START_TEST(ways_of_saving_give_one_table)
{
    struct table first = table_of_spec(same_specs[0]), other = table_of_spec(same_specs[_i]);
    ck_assert(json_equal(first.json, other.json));
    ck_assert_str_eq(other.args.items[0], SMILE);
    table_free(&first);
    table_free(&other);
}
END_TEST

START_TEST(utf16_is_read)
{
    static const char text[] = "cordon: 1\r\nprogram: /p\r\n";
    char wide[2 * sizeof text] = "\xff\xfe";
    for (size_t i = 0; text[i]; i++)
        wide[2 + 2 * i] = text[i];
    struct spec spec;
    struct error error;
    ck_assert_msg(spec_parse("s", wide, sizeof wide, &spec, &error), "%s", error.text);
    ck_assert_str_eq(spec.program.path, "/p");
    spec_free(&spec);
}
END_TEST

#define GRANT(keys) SPEC_HEAD "grants:\n  g: {" keys "}\n"
#define URL(keys)   GRANT("url: 'https://a.test', " keys)

static const char *const bad_specs[][2] = {
    {"", "s:1:1: the spec is empty"},
    {"just words", "s:1:1: a spec must be a mapping"},
    {"program: /p\n", "s:1:1: a spec needs the key \"cordon\""},
    {"cordon: 1\n", "s:1:1: a spec needs the key \"program\""},
    {"new_key: 1\ncordon: 2\n", "s:2:9: this cordon reads specs of version 1"},
    {SPEC_HEAD "argz: []\n", "s:3:1: unknown key \"argz\": did you mean \"args\"?"},
    {SPEC_HEAD "Spawn: true\n", "s:3:1: unknown key \"Spawn\": did you mean \"spawn\"?"},
    {SPEC_HEAD "memory: 1G\n", "s:3:1: unknown key \"memory\": \"memory\" goes under \"limits\""},
    {SPEC_HEAD "limits: {timeout: 1s}\n", "s:3:10: unknown key \"timeout\": did you mean \"time\""},
    {SPEC_HEAD "limits:\n  spawn: true\n",
     "s:4:3: unknown key \"spawn\": \"spawn\" goes at the top"},
    {SPEC_HEAD "limits: {memory:1G}\n", "s:3:10: unknown key \"memory:1G\": write KEY: VALUE"},
    {SPEC_HEAD "program: /q\n", "s:3:1: \"program\" is repeated from line 2"},
    {SPEC_HEAD "env: {A: 1, 'A': 2}\n", "s:3:13: \"A\" is repeated"},
    {SPEC_HEAD "args: &a [x]\n", "s:3:7: anchors"},
    {SPEC_HEAD "args: [*a]\n", "s:3:8: anchors"},
    {SPEC_HEAD "args: [!!str x]\n", "s:3:8: tags"},
    {SPEC_HEAD "env: !!map {}\n", "s:3:6: tags"},
    {SPEC_HEAD "---\nspawn: true\n", "s:4:1: a second document"},
    {SPEC_HEAD "limits:\n\tmemory: 1G\n",
     "s:4:1: found character that cannot start any token: indent"},
    {SPEC_HEAD "args: [caf\xe9]\n", "s:3:12: this is not UTF-8"},
    {SPEC_HEAD "args: [\"a\\0\"]\n", "s:3:8: text cannot hold a NUL"},
    {SPEC_HEAD "args: [\xe2\x80\x9cx\xe2\x80\x9d]\n",
     "s:3:8: \"\xe2\x80\x9cx\xe2\x80\x9d\" starts or"},
    {SPEC_HEAD "# note\xe2\x80\xa8spawn: true\n", "s:3:7: an invisible line break"},
    {SPEC_HEAD "# note\rspawn: true\n", "s:3:7: an invisible line break"},
    {SPEC_HEAD "args: [[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]\n", "s:3:22: this is nested more"},
    {"```yaml\n" SPEC_HEAD "```\n", "s:1:1: a Markdown fence"},
    {"{\n  // why\n  \"cordon\": 1}", "s:2:3: a comment starts with #"},
    {"cordon:\u00a01\nprogram: /p\n", "s:1:7: a no-break space"},
    {SPEC_HEAD "args: -c x\n", "s:3:7: args must be a list"},
    {SPEC_HEAD "args:\n- a: b\n", "s:4:3: an item of args must be text"},
    {SPEC_HEAD "env: {[a]: b}\n", "s:3:7: a key must be text"},
    {SPEC_HEAD "env:\n  A:\n", "s:4:5: A has no value"},
    {SPEC_HEAD "env: {A=B: c}\n", "s:3:12: \"A=B\" cannot name a variable"},
    {SPEC_HEAD "params: [ok, 'a b']\n", "s:3:14: \"a b\" cannot name a variable"},
    {SPEC_HEAD "spawn: maybe\n", "s:3:8: spawn must be true or false"},
    {SPEC_HEAD "workdir: app\n", "s:3:10: workdir is a path inside"},
    {SPEC_HEAD "files: [../x]\n", "s:3:9: a path with \"..\" needs a place"},
    {SPEC_HEAD "files: [~/x]\n", "s:3:9: an item of files: nothing expands"},
    {SPEC_HEAD "files: [{from: a, to: b}]\n", "s:3:23: to is a path inside"},
    {SPEC_HEAD "limits: {memory: 256}\n", "s:3:18: memory: \"256\" has no unit"},
    {SPEC_HEAD "limits: {memory: 1M}\n", "s:3:18: memory: 1MiB is below the least allowed, 16MiB"},
    {SPEC_HEAD "limits: {time: 0s}\n", "s:3:16: time: 0ms is below"},
    {SPEC_HEAD "limits: {cpu: 0%}\n", "s:3:15: cpu: 0% is below the least allowed, 1%"},
    {SPEC_HEAD "limits: {cpu: 101%}\n", "s:3:15: cpu: 101% is above"},
    {SPEC_HEAD "limits: {cpu: 401%, cpus: 4}\n", "s:3:15: cpu: 401% is above 100% for each vCPU"},
    {SPEC_HEAD "limits: {cpus: 0}\n", "s:3:16: cpus: 0 is below the least allowed, 1"},
    {SPEC_HEAD "limits: {cpus: 65}\n", "s:3:16: cpus: 65 is above"},
    {SPEC_HEAD "limits: {cpus: 0.5}\n", "s:3:16: cpus"},
    {SPEC_HEAD "limits: {cpu: 0.5}\n", "s:3:15: cpu: \"0.5\" has no unit"},
    {SPEC_HEAD "limits: {cpu: 12.5%}\n", "s:3:15: cpu: \"12.5%\" is not understood"},
    {SPEC_HEAD "limits: {cpu_time: 0s}\n", "s:3:20: cpu_time: 0ms is below"},
    {SPEC_HEAD "limits: {disk_rate: 1M}\n", "s:3:21: disk_rate: \"1M\" is not understood"},
    {SPEC_HEAD "limits: {net_rate: 0B/s}\n",
     "s:3:20: net_rate: 0B/s is below the least allowed, 1KiB/s"},
    {SPEC_HEAD "grants: {a.b: {input: /in}}\n", "s:3:15: \"a.b\" cannot name a grant"},
    {GRANT("inptu: /in"), "s:4:7: unknown key \"inptu\": did you mean \"input\"?"},
    {GRANT("size: 1M"), "s:4:6: g needs one of the keys input, output"},
    {GRANT("input: /a, output: /b"), "s:4:18: g has both"},
    {GRANT("input: /a, size: 1M"), "s:4:18: unknown key \"size\""},
    {GRANT("input: /"), "s:4:14: grant g: it cannot replace the root"},
    {GRANT("output: /a, size: 0"), "s:4:25: grant g: size: 0B is below"},
    {GRANT("input: /a") "  h: {output: /a/b}\n", "s:5:15: grant h: /a/b overlaps /a of grant g"},
    {GRANT("tcp: 'a.test:1', read: []"), "s:4:24: unknown key \"read\""},
    {GRANT("tcp: a.test"), "s:4:12: grant g: "},
    {GRANT("url: 'http://a.test', ca: c"), "s:4:12: grant g: `ca` means nothing"},
    {URL("read: []") "  h: {tcp: 'A.test:443'}\n", "s:5:12: grant h: grant g names this host"},
    {URL("address: nowhere"), "s:4:39: grant g: "},
    {URL("read: [GET /a, DELETE /a]"), "s:4:45: grant g: "},
    {URL("write: [{rule: POST /a, dry_run: x}]"), "s:4:38: grant g: "},
    {URL("websocket: [watch]"), "s:4:42: grant g: "},
    {URL("graphql: /*"), "s:4:39: grant g: "},
    {URL("secret: hunter2"), "s:4:38: secret must be a mapping"},
    {URL("secret: {header: host}"), "s:4:47: grant g: the Host header cannot"},
    {URL("secret: {header: 'A: b'}"), "s:4:47: grant g: \"A: b\" is not a header's name"},
    {URL("secret: {header: A, format: x}"), "s:4:58: grant g: a format is"},
    {URL("secret: {header: A, format: \"{}\\r\\nB: c\"}"), "s:4:58: grant g: a format is"},
    {URL("secret: {basic: 'a:b'}"), "s:4:46: grant g: `basic` is"},
    {URL("secret: {sigv4: s3}"), "s:4:38: secret needs the key \"region\""},
    {URL("secret: {sigv4: s/3, region: r}"), "s:4:46: grant g: write it as"},
    {URL("secret: {basic: a}, identity: {audience: b}"), "s:4:60: grant g: a grant has a `secret`"},
    {URL("identity: {audience: b, lifetime: 2d}"), "s:4:64: grant g: lifetime: 2d is above"},
    {URL("ca: c, budget: {}"), "s:4:45: grant g: a budget needs"},
    {URL("budget: {requests: 010}"), "s:4:49: requests must be a whole number"},
    {URL("") "bands: {b: [g]}\n", "s:5:8: with `bands`, name the first one"},
    {URL("") "start_band: b\n", "s:5:13: `bands` has no band"},
    {URL("") "bands: {b: [g.all]}\n", "s:5:13: a band lists"},
    {GRANT("input: /a") "bands: {b: [g]}\n", "s:5:13: there is no url, tcp or listen grant"},
    {GRANT("tcp: 'a.test:1'") "bands: {b: [g.read]}\n", "s:5:13: g is opaque TCP"},
    {URL("") "narrow: [{after_use: g, to: b}]\n", "s:5:29: `bands` has no band"},
};

START_TEST(a_bad_spec_gets_its_place_and_cause)
{
    const char *text = bad_specs[_i][0], *start = bad_specs[_i][1];
    struct spec spec;
    struct error error;
    ck_assert_msg(!spec_parse("s", text, strlen(text), &spec, &error), "accepted: %s", text);
    ck_assert_msg(strncmp(error.text, start, strlen(start)) == 0, "%s, not %s", error.text, start);
}
END_TEST

START_TEST(counts_have_limits)
{
    static const struct {
        const char *kind, *value;
        size_t most;
    } cases[] = {{"input", "/in", TABLE_FILE_GRANTS_MAX}, {"url", "https://a.t", TABLE_GRANTS_MAX}};
    struct buffer text = {0};
    struct spec spec;
    struct error error;
    buffer_append_text(&text, SPEC_HEAD "grants:\n");
    for (size_t count = 1; count <= cases[_i].most + 1; count++) {
        buffer_printf(&text, "  g%zu: {%s: '%s%zu'}\n", count, cases[_i].kind, cases[_i].value,
                      count);
        bool accepted = spec_parse("s", text.data, text.size, &spec, &error);
        ck_assert_msg(accepted == (count <= cases[_i].most), "%zu: %s", count, error.text);
        if (accepted)
            spec_free(&spec);
    }
    ck_assert_ptr_nonnull(strstr(error.text, "at most"));
    buffer_free(&text);
}
END_TEST

START_TEST(a_base_supplies_defaults)
{
    const char *entry[] = {"-e"}, *command[] = {"cmd"}, *env[] = {"A=base", "B=b=b"};
    struct spec_resolved base = {"/bin/x", {entry, 1}, {command, 1}, {env, 2}, .workdir = "/w"};
    const char *text = _i ? "{cordon: 1, base: b, args: [own], env: {A: own}, workdir: /own}"
                          : "{cordon: 1, base: b}";
    struct spec spec;
    struct table table;
    struct error error;
    ck_assert(spec_parse("s", text, strlen(text), &spec, &error));
    ck_assert(spec_make_table(&spec, &base, &table, &error));
    spec_free(&spec);
    ck_assert_uint_eq(table.args.count, 2);
    ck_assert_str_eq(table.args.items[1], _i ? "own" : "cmd");
    ck_assert_str_eq(table.env.items[0], _i ? "A=own" : "A=base");
    ck_assert_str_eq(table.env.items[1], "B=b=b");
    ck_assert_str_eq(table.workdir, _i ? "/own" : "/w");
    table_free(&table);
}
END_TEST

static const char *const table_edits[][2] = {
    {"\"version\":1", "\"version\":2"},
    {"\"spawn\":false", "\"spawn\": false"},
    {"\"spawn\":false", "\"spawn\":false,\"spawn\":true"},
    {"\"spawn\":false", "\"spawn\":false,\"ssh\":true"},
    {"\"spawn\":false,", ""},
    {"\"limits\":{", "\"limits\":{\"cpu\":0,"},
    {"\"limits\":{", "\"limits\":{\"gpu\":1,"},
    {"\"memory\":268435456", "\"memory\":-1"},
    {"\"memory\":268435456", "\"memory\":268435456.0"},
    {"\"/in\"", "\"/in/../etc\""},
    {"\"/in\"", "\"/in/\""},
    {"\"/in\"", "\"in\""},
    {"\"/in\"", "\"/in\\u0000\""},
    {"\"/in\"", "\"/in\",\"write\":true"},
    {"\"/program\"", "7"},
    {"\"010\"", "10"},
    {"\"tcp\":", "\"secret\":{\"basic\":\"a\"},\"tcp\":"},
    {"\"after_denials\":3,", ""},
    {"\"after_denials\":3,", "\"after_denials\":3,\"after_use\":\"db\","},
    {"\"narrow\":[", "\"narrow\":[7,"},
    {"\"bands\":{", "\"bands\":{\"a\":\"db\","},
    {"\"grants\":{", "\"grants\":{\"a\":{},"},
    {"\"/dev/vdb\",\"write\":true", "\"/dev/vdb\",\"write\":1"},
    {"\"basic\":\"me\"", "\"basic\":\"me\",\"header\":\"A\""},
    {"\"A\":\"1.0\"", "\"A\":1"},
    {"\"GET /repos/acme/**\"", "\"PUT /repos/acme/**\""},
    {"{\"rule\":\"GET", "{\"dry_run\":\"a=b\",\"rule\":\"GET"},
    {"-----BEGIN", "BEGIN"},
};

START_TEST(an_edited_table_is_refused)
{
    struct table table = table_of_spec(whole_spec);
    struct buffer text = {0}, edited = {0};
    struct error error;
    table_encode(&table, &text);
    table_free(&table);
    ck_assert_msg(table_decode(text.data, text.size, &table, &error), "%s", error.text);
    table_free(&table);

    const char *at = strstr(text.data, table_edits[_i][0]);
    ck_assert_ptr_nonnull(at);
    buffer_printf(&edited, "%.*s%s%s", (int)(at - text.data), text.data, table_edits[_i][1],
                  at + strlen(table_edits[_i][0]));
    ck_assert_msg(!table_decode(edited.data, edited.size, &table, &error), "%s",
                  table_edits[_i][1]);
    buffer_free(&edited);
    buffer_free(&text);
}
END_TEST

static void damage(struct buffer *text, unsigned *seed)
{
    static const char marks[] = "{}[]:,\"'\\-#*&! \n\t01a/.\xc3\xff";
    for (int count = 1 + rand_r(seed) % 3; count > 0; count--)
        text->data[(size_t)rand_r(seed) % text->size] = marks[(size_t)rand_r(seed) % sizeof marks];
}

/* The sanitizers watch both readers. Whatever a spec gives, an image must be able to carry. */
START_TEST(damaged_text_is_refused_or_round_trips)
{
    unsigned seed = 1, accepted = 0;
    for (int round = 0; round < 1500; round++) {
        struct buffer text = {0};
        struct spec spec;
        struct table table;
        struct error error;
        buffer_append_text(&text, whole_spec);
        damage(&text, &seed);
        if (spec_parse("s", text.data, text.size, &spec, &error)) {
            spec_free(&spec);
            table = table_of_spec(text.data);
            text.size = 0;
            table_encode(&table, &text);
            table_free(&table);
            ck_assert_msg(table_decode(text.data, text.size, &table, &error), "%s", error.text);
            table_free(&table);
            damage(&text, &seed);
            if (table_decode(text.data, text.size, &table, &error))
                table_free(&table);
            accepted++;
        } else {
            ck_assert_msg(strncmp(error.text, "s:", 2) == 0, "%s", error.text);
        }
        buffer_free(&text);
    }
    ck_assert_uint_gt(accepted, 50);
}
END_TEST

START_TEST(quantities)
{
    static const char *const bad_sizes[] = {
        "",     "M",   "256",  "-1M",   "1,5G",  "1.G",    ".5G",
        "1e3M", "1MM", "1M1K", "9999T", "1Mbit", "1.2.3M", "99999999999999999999B"};
    static const char *const bad_durations[] = {"",     "10",   "0",  "1s1m",
                                                "1s1s", "1:30", "1y", "1m30"};
    uint64_t value;
    struct error error;
    for (size_t i = 0; i < ARRAY_COUNT(bad_sizes); i++)
        ck_assert_msg(!quantity_parse(&in_bytes, bad_sizes[i], &value, &error), "%s", bad_sizes[i]);
    for (size_t i = 0; i < ARRAY_COUNT(bad_durations); i++)
        ck_assert_msg(!quantity_parse(&in_ms, bad_durations[i], &value, &error), "%s",
                      bad_durations[i]);
    ck_assert(quantity_parse(&in_bytes, "1.5 gb", &value, &error) && value == 1536 * MIB);
    ck_assert(quantity_parse(&in_ms, "1 min 0.5s", &value, &error) && value == 60500);
    for (uint64_t number = 1; number < QUANTITY_MAX; number *= 6) {
        ck_assert(
            quantity_parse(&in_bytes, quantity_format(&in_bytes, number).text, &value, &error) &&
            value == number);
        ck_assert(quantity_parse(&in_ms, quantity_format(&in_ms, number).text, &value, &error) &&
                  value == number);
    }
}
END_TEST

START_TEST(limits_only_go_down)
{
    struct limits limits = {.cpus = 4, .memory = 512 * MIB, .time_ms = 60000, .output = GIB};
    struct error error;
    ck_assert(limits_lower(&limits, "memory=64M", &error) && limits.memory == 64 * MIB);
    ck_assert(limits_lower(&limits, "time=1m", &error) && limits.time_ms == 60000);
    ck_assert(limits_lower(&limits, "output=0", &error) && limits.output == 0);
    ck_assert(limits_lower(&limits, "cpus=2", &error) && limits.cpus == 2);
    ck_assert(!limits_lower(&limits, "cpus=3", &error) && !limits_lower(&limits, "cpus=0", &error));
    ck_assert(!limits_lower(&limits, "cpu=201%", &error));
    ck_assert(limits_lower(&limits, "cpu=200%", &error) && limits.cpu_percent == 200);
    ck_assert(limits_lower(&limits, "cpu=25%", &error) && limits.cpu_percent == 25);
    ck_assert(limits_lower(&limits, "cpu_time=2s", &error) && limits.cpu_time_ms == 2000);
    ck_assert(limits_lower(&limits, "disk_rate=1.5M/s", &error) && limits.disk_rate == 1536 * KIB);
    ck_assert(limits_lower(&limits, "net_rate=2 KiB/s", &error) && limits.net_rate == 2 * KIB);
    static const char *const refused[] = {
        "output=1B",      "cpu=0%",        "cpu=%",         "cpu_time=3s", "cpu_time=0s",
        "disk_rate=2M/s", "net_rate=0B/s", "net_rate=1K/m", "cpu=2.5%",    "cpu=5",
        "memory=65M",     "memory=1M",     "time=61s",      "time=0s",     "cpu=50%",
        "time",           "tim=1s",        "time="};
    for (size_t i = 0; i < ARRAY_COUNT(refused); i++)
        ck_assert_msg(!limits_lower(&limits, refused[i], &error), "%s", refused[i]);
    ck_assert(limits.memory == 64 * MIB && limits.time_ms == 60000);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, every_key_reaches_the_table);
    tcase_add_test(tests, files_get_their_places);
    tcase_add_loop_test(tests, ways_of_saving_give_one_table, 1, ARRAY_COUNT(same_specs));
    tcase_add_test(tests, utf16_is_read);
    tcase_add_loop_test(tests, a_bad_spec_gets_its_place_and_cause, 0, ARRAY_COUNT(bad_specs));
    tcase_add_loop_test(tests, counts_have_limits, 0, 2);
    tcase_add_loop_test(tests, a_base_supplies_defaults, 0, 2);
    tcase_add_loop_test(tests, an_edited_table_is_refused, 0, ARRAY_COUNT(table_edits));
    tcase_add_test(tests, damaged_text_is_refused_or_round_trips);
    tcase_add_test(tests, quantities);
    tcase_add_test(tests, limits_only_go_down);
}
