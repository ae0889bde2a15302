#include "tracer/host/python.h"

#include "base/alloc.h"
#include "base/peek.h"
#include "base/text.h"
#include "tracer/host/python_layout.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    LONGEST_STRING = 4096,
    LARGEST_LINE_TABLE = 16 << 20,
    STRING_HEADER = 40,
    TAG_BITS = 7,
    REMEMBERED_CODES = 512
};

struct code_identity {
    uintptr_t address, file;
    uint64_t version;
};

struct fingerprint_memo {
    struct remembered_code {
        struct code_identity identity;
        uint64_t fingerprint;
    } by_version[REMEMBERED_CODES];
};

static struct python_runtime python;

char *python_start(void)
{
    return python_runtime_find(&python);
}

void *python_thread_state(void)
{
    /* While it finalises, the interpreter frees the states of threads that still run. */
    return python.layout && !python.is_finalizing() ? python.thread_state() : NULL;
}

/* The thread's own frames cannot change or go while it is in a CUDA call, and are read in place.
 * Anything else is copied to `buffer`. Returns null if the memory is gone. */
static const char *bytes_at(uintptr_t address, size_t size, char *buffer)
{
    if (!buffer)
        return (const char *)address;
    return peek(buffer, address, size) ? buffer : NULL;
}

static uintptr_t word_in(const char *object, size_t offset)
{
    uintptr_t word;
    memcpy(&word, object + offset, sizeof word);
    return word;
}

static int32_t int_in(const char *object, size_t offset)
{
    int32_t number;
    memcpy(&number, object + offset, sizeof number);
    return number;
}

struct string {
    const char *units;
    size_t length, width;
};

/* `buffer`, if any, has room for LONGEST_STRING bytes. */
static struct string string_at(uintptr_t address, char *buffer)
{
    const char *header = bytes_at(address, STRING_HEADER, buffer);
    unsigned state = header ? (unsigned char)header[PYTHON_STRING_STATE] : 0;
    size_t width = state >> 2 & 7;
    bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    if (!is_compact || (width != 1 && width != 2 && width != 4))
        return (struct string){"", 0, 1};
    size_t length = word_in(header, PYTHON_OBJECT_LENGTH);
    length = length < LONGEST_STRING / width ? length : LONGEST_STRING / width;
    const char *units =
        bytes_at(address + (is_ascii ? python.layout->ascii_text : python.layout->compact_text),
                 length * width, buffer);
    return units ? (struct string){units, length, width} : (struct string){"", 0, 1};
}

static uint64_t hash_string(uintptr_t address, char *buffer)
{
    struct string string = string_at(address, buffer);
    return XXH3_64bits(string.units, string.length * string.width);
}

/* 0 if there is no code object at the address. */
static uint64_t fingerprint_of(uintptr_t address, char *buffer)
{
    const struct python_layout *layout = python.layout;
    const char *code = address ? bytes_at(address, PYTHON_CODE_BYTES, buffer) : NULL;
    if (!code || word_in(code, PYTHON_OBJECT_TYPE) != (uintptr_t)python.code_type)
        return 0;
    uintptr_t file = word_in(code, layout->code_file), name = word_in(code, layout->code_name);
    uint64_t seed = word_in(code, layout->code_line_table) * 65599 +
                    (uint32_t)int_in(code, layout->code_first_line);
    return (hash_string(file, buffer) * 31 + hash_string(name, buffer) + seed) | 1;
}

/* Hashing names is slow. Python numbers its code objects from 3.12 on, and that number shows that
 * the object at an address is still the same one. */
static uint64_t remembered_fingerprint(uintptr_t address, struct fingerprint_memo *memo)
{
    const char *code = (const char *)address;
    if (!code || word_in(code, PYTHON_OBJECT_TYPE) != (uintptr_t)python.code_type)
        return 0;
    struct code_identity now = {address, word_in(code, python.layout->code_file),
                                (uint32_t)int_in(code, python.layout->code_version)};
    struct remembered_code *known = &memo->by_version[now.version % REMEMBERED_CODES];
    if (!now.version || known->identity.version != now.version ||
        known->identity.address != address || known->identity.file != now.file)
        *known = (struct remembered_code){now, fingerprint_of(address, NULL)};
    return known->fingerprint;
}

static void add_check(struct python_snapshot *snapshot, uintptr_t address, uint64_t value)
{
    enum {
        ROOM = sizeof snapshot->checks / sizeof snapshot->checks[0]
    };
    if (snapshot && snapshot->check_count < ROOM) {
        snapshot->check_addresses[snapshot->check_count] = address;
        snapshot->checks[snapshot->check_count++] = value;
    }
}

static uintptr_t follow(uintptr_t address, struct python_snapshot *snapshot, char *buffer)
{
    const char *bytes = bytes_at(address, sizeof(uintptr_t), buffer);
    uintptr_t target = bytes ? word_in(bytes, 0) : 0;
    add_check(snapshot, address, target);
    return target;
}

static struct python_frame decode_frame(const char *bytes)
{
    const struct python_layout *layout = python.layout;
    struct python_frame frame = {.code = word_in(bytes, layout->frame_code) & ~(uintptr_t)TAG_BITS};
    frame.offset = layout->code_instructions
                       ? (int32_t)(word_in(bytes, layout->frame_instruction) - frame.code -
                                   layout->code_instructions)
                       : (int32_t)(2 * (uint32_t)int_in(bytes, layout->frame_instruction));
    frame.is_entry = layout->marking == EVERY_FRAME_IS_AN_ENTRY ||
                     (layout->marking == ENTRY_FLAG && bytes[layout->frame_entry]);
    return frame;
}

static size_t walk(uintptr_t thread_state, struct python_frame *frames,
                   struct fingerprint_memo *memo, struct python_snapshot *snapshot, char *buffer)
{
    const struct python_layout *layout = python.layout;
    uintptr_t next = follow(thread_state + layout->thread_frame, snapshot, buffer);
    if (next && layout->cframe_frame >= 0)
        next = follow(next + (uintptr_t)layout->cframe_frame, snapshot, buffer);
    size_t count = 0;
    for (int steps = 0; next && count < MOST_PYTHON_FRAMES && steps < 4 * MOST_PYTHON_FRAMES;
         steps++) {
        uintptr_t address = next;
        const char *bytes = bytes_at(address, PYTHON_FRAME_BYTES, buffer);
        if (!bytes)
            return 0;
        next = word_in(bytes, layout->frame_previous);
        if (layout->marking == ENTRY_SHIM &&
            bytes[layout->frame_entry] >= PYTHON_FIRST_SHIM_OWNER) {
            if (count)
                frames[count - 1].is_entry = true;
            continue;
        }
        add_check(snapshot, address + layout->frame_instruction,
                  word_in(bytes, layout->frame_instruction));
        if (!layout->code_instructions)
            add_check(snapshot, address + layout->frame_code, word_in(bytes, layout->frame_code));
        frames[count] = decode_frame(bytes);
        frames[count].fingerprint = memo ? remembered_fingerprint(frames[count].code, memo)
                                         : fingerprint_of(frames[count].code, buffer);
        count += frames[count].fingerprint != 0;
    }
    return count;
}

size_t python_own_frames(void *thread_state, struct python_frame *frames,
                         struct fingerprint_memo **memo)
{
    if (memo && !*memo && python.layout->code_version)
        *memo = alloc_zeroed(sizeof **memo);
    return walk((uintptr_t)thread_state, frames, memo ? *memo : NULL, NULL, NULL);
}

bool python_snapshot_holds(const struct python_snapshot *snapshot)
{
    uint64_t now[sizeof snapshot->checks / sizeof snapshot->checks[0]];
    return snapshot->count && peek_words(now, snapshot->check_addresses, snapshot->check_count) &&
           memcmp(now, snapshot->checks, snapshot->check_count * sizeof now[0]) == 0;
}

bool python_snapshot_take(struct python_snapshot *snapshot, const void *thread_state)
{
    char buffer[LONGEST_STRING];
    snapshot->check_count = 0;
    snapshot->count = walk((uintptr_t)thread_state, snapshot->frames, NULL, snapshot, buffer);
    return python_snapshot_holds(snapshot);
}

static void add_code_point(struct text *out, uint32_t code)
{
    /* Python keeps the bytes of a path that is not UTF-8 as lone surrogates. */
    bool is_byte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
    size_t length = is_byte ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    char bytes[4];
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(is_byte ? code : 0xff00U >> length | code);
    text_add_bytes(out, bytes, length);
}

static char *utf8_at(uintptr_t address, char *buffer)
{
    struct string string = string_at(address, buffer);
    struct text text = {0};
    for (size_t i = 0; i < string.length; i++) {
        uint32_t code = 0;
        memcpy(&code, string.units + i * string.width, string.width);
        add_code_point(&text, code);
    }
    return text_take(&text);
}

static uint32_t line_at(uintptr_t table, int first_line, long offset, char *buffer)
{
    const char *header = bytes_at(table, PYTHON_BYTES_CONTENT, buffer);
    size_t size = header ? word_in(header, PYTHON_OBJECT_LENGTH) : 0;
    if (size > LARGEST_LINE_TABLE)
        return 0;
    char *copy = buffer ? alloc_zeroed(size) : NULL;
    const char *content = bytes_at(table + PYTHON_BYTES_CONTENT, size, copy);
    int line = content ? python_line_of(python.layout, (const unsigned char *)content, size,
                                        first_line, offset)
                       : 0;
    free(copy);
    return line > 0 ? (uint32_t)line : 0;
}

bool python_describe(const struct python_frame *frame, bool is_live,
                     struct python_position *position)
{
    const struct python_layout *layout = python.layout;
    char code_copy[PYTHON_CODE_BYTES], scratch[LONGEST_STRING], *buffer = is_live ? NULL : scratch;
    const char *code = bytes_at(frame->code, sizeof code_copy, is_live ? NULL : code_copy);
    if (!code || fingerprint_of(frame->code, buffer) != frame->fingerprint)
        return false;
    position->function = utf8_at(word_in(code, layout->code_name), buffer);
    position->file = utf8_at(word_in(code, layout->code_file), buffer);
    position->line = line_at(word_in(code, layout->code_line_table),
                             int_in(code, layout->code_first_line), frame->offset, buffer);
    return true;
}
