/* A finding for people to read: what, where, history, then the fix. */
#pragma once

#include "present/describe.h"

/* One line: "launchtrace: error[kernel-fault]: ..." */
void finding_headline(struct text *out, const struct view *view, const struct finding *finding);

/* The indented lines beneath it. */
void finding_details(struct text *out, const struct view *view, const struct finding *finding);

/* The notes from index `first` on, for those that came after the finding was shown. */
void finding_notes(struct text *out, const struct view *view, const struct finding *finding,
                   size_t first);

/* Whether text for this descriptor should have colour. */
bool wants_colour(int file);
