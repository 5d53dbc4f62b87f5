/* What git-receive-pack says of a push: "Report Status" in gitprotocol-pack(5). */
#pragma once

#include "base/buffer.h"
#include "launcher/apply/protocol.h"
#include "net/piece.h"

/* As judge_answer. A push is applied only if every one of its references was updated. */
enum write_outcome git_report_judge(struct piece answer, struct buffer *reason);
