/* The JSON values that several formats share. The caller owns each result, and null stands for
 * JSON's null. */
#pragma once

#include "present/describe.h"

#include <json-c/json.h>
#include <stdio.h>

/* Null for a null or empty string. Bytes that are not UTF-8 become \xNN. */
json_object *json_text(const char *string);
json_object *json_count(uint64_t number);
json_object *json_count_if(bool known, uint64_t number);
json_object *json_dim(struct dim dim);
json_object *json_error(int error);

/* Frees the frames. */
json_object *json_frames(struct frames frames);

/* These take over `value`, and return it. */
json_object *json_put(json_object *object, const char *key, json_object *value);
json_object *json_append(json_object *array, json_object *value);

/* Adds the work's fields, all but its stack. */
void json_put_work(json_object *object, const struct view *view, const struct work_event *work,
                   struct occasion occasion);

/* Null where they are not known. */
json_object *json_ranges(const struct occasion *occasion);

void json_put_transfer(json_object *object, struct transfer transfer);

/* Writes the value with no raw control character in a string, and frees it. */
void json_write(FILE *out, json_object *value);

/* Likewise over several lines, of which all but the first begin with `indent`. */
void json_write_indented(FILE *out, json_object *value, const char *indent);
