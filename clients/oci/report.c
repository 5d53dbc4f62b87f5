#include "clients/oci/report.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

struct report_time report_now(void)
{
    struct report_time now;
    struct tm parts;
    strftime(now.text, sizeof now.text, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    return now;
}

void report_log(const struct report *report, const char *level, const char *text)
{
    int fd =
        report->path ? open(report->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return;
    struct buffer message = {0}, line = {0};
    buffer_append_text(&message, "cordon: ");
    text_escape(&message, text, strlen(text));
    json_t *entry =
        json_pack("{ss ss ss}", "level", level, "msg", message.data, "time", report_now().text);
    if (report->as_json)
        json_append_line(&line, entry);
    else
        buffer_printf(&line, "%s %s %s\n", report_now().text, level, message.data);
    write_all(fd, line.data, line.size);
    json_decref(entry);
    buffer_free(&message);
    buffer_free(&line);
    close(fd);
}
