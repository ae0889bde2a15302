#include "options/options.h"

#include <stddef.h>

#define AT(member) offsetof(struct options, member)
#define TRACING (FOR_TRACER | FOR_RUN)
#define COMMANDS (FOR_RUN | FOR_REPORT)
#define ALL (FOR_TRACER | FOR_RUN | FOR_REPORT)

/* clang-format off */
const struct option_spec OPTION_TABLE[] = {
    {"log", OPTION_CHOICE, ALL, AT(log), "brief|all|findings", "brief", 0, 0,
     "What the log shows. brief: each distinct launch and sync once, up to 100 lines."},
    {"log-file", OPTION_FILE_PATTERN, TRACING, AT(log_file), "PATH", NULL, 0, 0,
     "Append the log to this file instead of stderr. %p is the process id, %h the host, "
     "%q{VAR} a variable and %% a percent sign."},
    {"dir", OPTION_TEXT, TRACING, AT(dir), "FOLDER", NULL, 0, 0,
     "Each process that uses CUDA writes one trace file here. run defaults to a temporary folder."},
    {"error-exitcode", OPTION_NUMBER, ALL, AT(error_exitcode), "N", "0", 0, 255,
     "Exit status when the program succeeded but had findings. run applies it itself: "
     "its children keep their own status."},
    {"fail-on", OPTION_CHOICE, ALL, AT(fail_on), "error|warning", "error", 0, 0,
     "The lowest severity that counts for error-exitcode."},
    {"suppressions", OPTION_TEXT, ALL, AT(suppressions), "FILE", NULL, 0, 0,
     "Findings to accept."},
    {"builtin-suppressions", OPTION_SWITCH, ALL, AT(builtin_suppressions), "on|off", "on", 0, 0,
     "Accept the trial launches of known autotuners. `launchtrace suppressions` lists them."},
    {"gen-suppressions", OPTION_SWITCH, COMMANDS, AT(gen_suppressions), "on|off", "off", 0, 0,
     "Print a suppression for each finding, ready to paste."},
    {"check", OPTION_SET, TRACING, AT(check), "memory|unwritten|streams", "none", 0, 0,
     "Look for mistakes that raise no CUDA error: all, or some of these between commas. memory finds "
     "overruns and uses after a free, unwritten finds results that nothing wrote, and streams finds "
     "missing waits. The first two change where memory lies and what it starts as."},
    {"check-align", OPTION_CHOICE, TRACING, AT(check_align), "size|full", "size", 0, 0,
     "How check=memory aligns device memory. size aligns as the size allows, to at least 16 bytes. "
     "full aligns as CUDA does, to 512, so a read of up to 511 bytes past the end goes unseen."},
    {"check-budget", OPTION_SIZE, TRACING, AT(check_budget), "SIZE", NULL, 1, 1ULL << 50,
     "The memory that check=memory may add on each GPU. A guard takes up to 2M, and further "
     "allocations get only pattern bytes. The default is an eighth of what is free at the start."},
    {"check-except", OPTION_TEXT, TRACING, AT(check_except), "LIST", NULL, 0, 0,
     "Allocations that check=memory leaves alone, between commas: a size such as 4000, a range such as "
     "1M-64M or 1M-, or a glob for a library that allocates, such as libmpi*."},
    {"markers", OPTION_CHOICE, TRACING, AT(markers), "launches|all|off|sparse", "launches", 0, 0,
     "Progress markers, which name the launch that faulted. all adds them inside graphs. "
     "sparse keeps one in 16 at call sites that have run 64 times, so a fault there has up to 16 "
     "suspects a stream. With off, every launch since the last sync is a suspect."},
    {"marker-method", OPTION_CHOICE, TRACING, AT(marker_method), "auto|event|write", "auto", 0, 0,
     "How progress is marked. auto takes event, which leaves the GPU alone. write names the exact "
     "launch on any driver, but holds up other streams and halves the depth of each queue."},
    {"sync-each-launch", OPTION_SWITCH, TRACING, AT(sync_each_launch), "on|off", "off", 0, 0,
     "Wait after every launch, except during a graph capture and for communication kernels."},
    {"printf-buffer", OPTION_SIZE, TRACING, AT(printf_buffer), "SIZE", NULL, 1, 1ULL << 40,
     "Enlarge the device printf buffer to this size, such as 64M."},
    {"exit-wait-s", OPTION_SECONDS, TRACING, AT(exit_wait), "SECONDS", "5", 0, 0,
     "How long exit waits for unfinished kernels. 0 never waits."},
    {"hang-timeout-s", OPTION_SECONDS, TRACING, AT(hang_timeout), "SECONDS", "0", 0, 0,
     "Report a hang after this long without progress. 0 is off. Needs markers."},
    {"on-hang", OPTION_CHOICE, TRACING, AT(on_hang), "report|kill", "report", 0, 0,
     "After reporting a hang, kill ends the process, and under run the whole job."},
    {"trace-limit", OPTION_SIZE, TRACING, AT(trace_limit), "SIZE", "1G", 1 << 20, 1ULL << 50,
     "Bound on one trace file, at least 1M. At the limit the oldest routine events are dropped and "
     "counted."},
    {"nvtx", OPTION_CHOICE, TRACING, AT(nvtx), "on|off", "on", 0, 0,
     "Follow NVTX ranges. Turn it off if the program sets up an NVTX tool of its own, and that gets no calls."},
    {"cupti", OPTION_TEXT, TRACING, AT(cupti), "PATH", NULL, 0, 0,
     "The CUPTI library to use, instead of the one that is found."},
    {"frames", OPTION_CHOICE, ALL, AT(frames), "own|all", "own", 0, 0,
     "In text, own folds the frames of frameworks and of the Python interpreter, but for "
     "those that name the operation."},
    {"library-path", OPTION_TEXT, ALL, AT(library_path), "GLOBS", NULL, 0, 0,
     "Source paths whose frames count as a library's, between commas, such as third_party,tpl/*.hpp."},
    {"sanitizer-command", OPTION_SWITCH, ALL, AT(sanitizer_command), "on|off", "off", 0, 0,
     "After a fault, show the compute-sanitizer command that checks only its suspects."},
    {"kernel", OPTION_TEXT, ALL, AT(kernel), "GLOB", NULL, 0, 0,
     "Show only the launches of matching kernels, and of graphs that hold one. Findings are always "
     "shown."},
    {"stream", OPTION_NUMBER, ALL, AT(stream), "N", NULL, 1, UINT32_MAX,
     "Show only the work and syncs of this stream. Findings are always shown."},
    {"process", OPTION_NUMBER, ALL, AT(process), "N", NULL, 0, INT32_MAX,
     "Show only the process with this rank or process id. The live log and run still show the "
     "findings of all."},
    {"last", OPTION_NUMBER, ALL, AT(last), "N", "0", 0, 10000,
     "Show the last N launches, copies and syncs before each finding."},
    {"allow-no-launches", OPTION_SWITCH, FOR_RUN, AT(allow_no_launches), "on|off", "off", 0, 0,
     "Let a run that launched no kernel pass."},
    {"locate", OPTION_SWITCH, TRACING, AT(locate), "on|off", "off", 0, 0,
     "After a fault, run starts the command again under compute-sanitizer, to find the line in the "
     "kernel."},
    {"format", OPTION_CHOICE, COMMANDS, AT(format),
     FORMAT_VALUES, NULL, 0, 0,
     "The format of the next output. Unless given, it follows the ending of output (.html, .json, "
     ".jsonl, .xml, .sarif, .supp or .txt), or is text. With run it needs output."},
    {"output", OPTION_TEXT, COMMANDS, AT(output), "FILE", NULL, 0, 0,
     "Write a report to this file. Give it several times for several reports. report takes - for "
     "stdout. run still prints its summary."},
    {"source-root", OPTION_TEXT, COMMANDS, AT(source_root), "FOLDER", NULL, 0, 0,
     "SARIF paths are relative to this folder. The default is the enclosing git checkout, else "
     "the current folder."},
    {0},
};

const struct command_default COMMAND_DEFAULTS[] = {
    {"log", COMMANDS, "findings"},
    {"error-exitcode", FOR_RUN, "1"},
    {0},
};
/* clang-format on */
