/* kernel-fault: the work that could have been running when the context died. */
#include "diagnose/rules/rules.h"
#include "diagnose/sanitizer.h"
#include "trace/assertion.h"

#include <string.h>

void collect_assert(struct diagnosis *diagnosis, const void *event)
{
    if (!diagnosis->evidence.asserts++)
        diagnosis->evidence.first_assert = ((const struct text_event *)event)->text;
}

static void forget_causes(struct evidence *evidence)
{
    evidence->arguments.count = evidence->running_nodes.count = evidence->device_frames.count = 0;
    evidence->access = (struct access_event){0};
    evidence->guard = (struct guard_event){0};
    evidence->instruction = (struct instruction_event){0};
}

void collect_fault_sign(struct diagnosis *diagnosis, const void *event)
{
    diagnosis->evidence.sign = *(const struct fault_sign_event *)event;
    diagnosis->evidence.suspects[SUSPECTED_OF_FAULT].heading = (struct suspects_event){0};
    forget_causes(&diagnosis->evidence);
}

static bool is_under_mps(const struct catalog *catalog)
{
    FOR_EACH (context, &catalog->contexts)
        if (context->flags & CONTEXT_UNDER_MPS)
            return true;
    return catalog->process.flags & PROCESS_UNDER_MPS;
}

static bool some_suspect_has(const struct catalog *catalog, const struct finding *finding,
                             uint32_t flag)
{
    FOR_EACH (suspect, &finding->launches)
        if (catalog_kernel(catalog, catalog_kernel_of(catalog, &suspect->work))->flags & flag)
            return true;
    return false;
}

static char *message_for(const struct catalog *catalog, const struct finding *finding)
{
    const char *deed = finding->deed ? finding->deed : error_deed(finding->error);
    size_t count = finding->launches.count;
    bool external = error_class(finding->error) == ERROR_EXTERNAL_FAULT;
    if (count == 0)
        return external ? alloc_string(deed)
                        : alloc_format("something %s while no traced work was running", deed);

    char *subject = count == 1 ? subject_of(catalog, &finding->launches.items[0].work)
                               : alloc_format("one of %s suspects", grouped(count).text);
    char *message;
    if (external)
        message = alloc_format("%s while %s was running", deed, subject);
    else if (is_under_mps(catalog))
        message = alloc_format("a kernel of this or another MPS client %s while %s was running",
                               deed, subject);
    else if (some_suspect_has(catalog, finding, KERNEL_LAUNCHES))
        message = alloc_format("%s, or a kernel that it launched, %s", subject, deed);
    else
        message = alloc_format("%s %s", subject, deed);
    free(subject);
    return message;
}

void reword_fault(const struct catalog *catalog, struct finding *finding)
{
    free(finding->message);
    finding->message = message_for(catalog, finding);
}

static char *describe_noticing(const struct catalog *catalog, const struct finding *finding,
                               const struct fault_event *fault)
{
    const char *function = catalog_function(catalog, fault->origin.stack);
    switch (fault->noticed_by) {
    case NOTICED_BY_EXIT_WAIT:
        return alloc_string("noticed only by launchtrace's wait at exit");
    case NOTICED_BY_TEARDOWN_WAIT:
        return alloc_format("noticed only by launchtrace's wait before %s", function);
    case NOTICED_BY_LAUNCH_WAIT:
        return alloc_string("noticed by the wait after a launch");
    case NOTICED_BY_LAUNCHTRACE_WAIT:
        return alloc_string("noticed by launchtrace_wait");
    case NOTICED_BY_HANG_CHECK:
        return alloc_string("noticed by launchtrace's check for a hang");
    case 0:
        return alloc_string("the process ended before any of its calls returned this error");
    default:
        if (fault->noticed_by == NOTICED_BY_CALL && finding->launches.count)
            return alloc_format("noticed later by %s, which is not at fault", function);
        return alloc_format("noticed by %s", function);
    }
}

static void note_assert(struct diagnosis *diagnosis, struct finding *finding)
{
    struct evidence *evidence = &diagnosis->evidence;
    if (finding->error == ERROR_ASSERT && evidence->asserts) {
        const char *message = catalog_string(&diagnosis->catalog, evidence->first_assert);
        finding_note(finding, 0, "%s", message);
        struct assertion assertion = assertion_parse(message);
        if (*assertion.condition)
            finding->help = alloc_format("the kernel requires `%s`, so check what it is given",
                                         assertion.condition);
        assertion_free(&assertion);
    }
}

static void note_backward(const struct catalog *catalog, struct finding *finding)
{
    struct stack stack;
    FOR_EACH (suspect, &finding->launches) {
        catalog_read_stack(catalog, catalog_site(catalog, suspect->work.site)->stack, &stack);
        if (stack.flags & STACK_WAITING_PYTHON) {
            finding_note(finding, 0,
                         "for the forward line of this backward operation, run again with "
                         "torch.autograd.set_detect_anomaly(True)");
            return;
        }
    }
}

static char *general_help(const struct catalog *catalog, const struct finding *finding,
                          const struct fault_event *fault, bool has_cause)
{
    bool stack_like = fault->error == ERROR_ILLEGAL_ADDRESS || fault->error == ERROR_HARDWARE_STACK;
    if (stack_like && !has_cause && fault->stack_limit &&
        some_suspect_has(catalog, finding, KERNEL_MAY_RECURSE))
        return alloc_format("the kernel calls a function that may recurse, and each thread has %s "
                            "bytes of stack: cudaDeviceSetLimit(cudaLimitStackSize, bytes) raises "
                            "that",
                            grouped(fault->stack_limit).text);
    return finding->launches.count > 1 && (catalog->process.flags & PROCESS_FEW_MARKERS)
               ? alloc_string("markers=launches narrows the suspects down")
               : NULL;
}

static bool sanitizer_can_check(const struct catalog *catalog, const struct finding *finding)
{
    struct words options = sanitizer_options(catalog, finding);
    bool can = options.list.count;
    words_free(&options);
    return can;
}

static void describe(struct diagnosis *diagnosis, struct finding *finding,
                     const struct fault_event *fault, struct work_list *running)
{
    const struct catalog *catalog = &diagnosis->catalog;
    bool has_several = running->work.count > 1;
    finding->deed = guard_deed(&diagnosis->evidence, finding->kind);
    add_suspects(finding, running);
    finding->launch_is_repeatable = finding->launches.count == 1 && !diagnosis->numbers_may_vary;
    note_assert(diagnosis, finding);
    complete_suspects(diagnosis, finding);
    if (!fault->noticed_by && diagnosis->evidence.sign.calls_under_way)
        finding_note(finding, 0,
                     "the culprit may be missing here: a call was still submitting work");
    if (has_several && finding->launches.count > 1 && diagnosis->suspects_are_unnarrowed)
        finding_note(finding, 0,
                     "the driver's memory did not show how far this work had got; "
                     "marker-method=write narrows the suspects down");
    bool has_cause = explain_fault(diagnosis, finding, fault->context);
    note_guard(diagnosis, finding);
    if (diagnosis->evidence.instruction.kernel && !finding->device_stack.count)
        finding_note(finding, 0,
                     "the instruction is at offset 0x%x in its kernel, whose lines were not found; "
                     "compiling with -lineinfo adds them",
                     diagnosis->evidence.instruction.offset);
    note_backward(catalog, finding);

    finding->message = message_for(catalog, finding);
    finding->noticed =
        (struct note){describe_noticing(catalog, finding, fault), fault->origin.stack};
    if (error_class(fault->error) == ERROR_EXTERNAL_FAULT)
        return;
    /* An assert's message has the line. */
    finding->can_be_located = !diagnosis->evidence.instruction.kernel &&
                              !(fault->error == ERROR_ASSERT && diagnosis->evidence.asserts) &&
                              sanitizer_can_check(catalog, finding);
    if (!finding->help)
        finding->help = general_help(catalog, finding, fault, has_cause || finding->deed);
}

void rule_kernel_fault(struct diagnosis *diagnosis, const void *event)
{
    const struct fault_event *fault = event;
    diagnosis->time = fault->origin.time;

    /* A fault can take the process's other contexts with it, so the context that noticed need not
     * be the one at fault. */
    struct work_list running;
    if (!take_listed_suspects(diagnosis, SUSPECTED_OF_FAULT, &running))
        running = queues_list(&diagnosis->queues, &diagnosis->catalog, 0, WORK_POSSIBLY_FAULTING);
    queues_forget(&diagnosis->queues);
    bool is_an_echo = diagnosis->faulted && !running.work.count;
    diagnosis->faulted = true;
    enum finding_kind kind = kind_of_fault(&diagnosis->evidence, fault->error);
    struct finding *finding =
        is_an_echo ? NULL : raise_finding(diagnosis, kind, fault->error, "%u", fault->context);
    if (finding && !finding->message)
        describe(diagnosis, finding, fault, &running);
    ARRAY_FREE(&running.work);

    struct evidence *evidence = &diagnosis->evidence;
    forget_causes(evidence);
    /* A later fault's first message could be a late one of this fault's. */
    map_clear(&evidence->assert_holders);
    evidence->asserts = 0;
    evidence->sign.error = 0;
}

void rule_unreported_fault(struct diagnosis *diagnosis)
{
    struct fault_sign_event sign = diagnosis->evidence.sign;
    if (sign.error)
        rule_kernel_fault(diagnosis, &(struct fault_event){.error = sign.error,
                                                           .origin.time = sign.time,
                                                           .context = sign.context});
}
