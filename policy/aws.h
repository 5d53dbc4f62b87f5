/*
 * What is particular to AWS, whose requests cordon signs.
 *
 * Its Query and JSON APIs send every operation to one path with one method, and name the operation
 * in a parameter or a header. And S3 can copy an object, which reads one that the path does not
 * name.
 */
#pragma once

#include "policy/conditions.h"

/* Whether the service signs paths as S3 does, where a path is an object's name byte for byte. */
bool aws_is_s3(const char *service);

/* Whether AWS might look for an operation in a body of this type, which may be NULL. */
bool aws_may_read_form(const char *content_type);

/* Returns the parameter or header that carries an operation which the rule does not name, or NULL.
 */
const char *aws_unnamed_operation(const char *rule, const struct arguments *arguments);
/* Whether a condition names an operation. */
bool aws_condition_is_operation(const struct condition *condition);
/* Appends the conditions that would name the request's operation. */
void aws_describe_operation(struct buffer *out, const struct arguments *arguments);

/* The GET that a copy amounts to. */
struct copy_source {
    struct buffer target;
    /* The host may itself be a bucket, so only a rule that spells out the first segment will do. */
    bool needs_named_bucket;
};

/* The value of the header that makes a request a copy, header_repeated, or NULL. */
const char *aws_copy_header(struct headers headers);
/*
 * Finds what a copy that is sent to `host` reads, as a request under a grant for `granted_host`.
 * Returns why there is no such request, or NULL. The caller frees the target.
 */
const char *aws_copy_source(const char *value, const char *host, const char *granted_host,
                            struct copy_source *source);
