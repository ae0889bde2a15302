/* The rules' cases that no sample can provoke on one healthy GPU. */
#include "scene.h"

static const struct kernel_limits UNREAD = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                                            UNKNOWN, UNKNOWN, {0},     UNKNOWN};

static void assert_refusal(int error, struct dim grid, struct site site,
                           struct kernel_limits limits, const char *message, const char *help)
{
    struct diagnosis diagnosis;
    scene_open(&diagnosis, 0);
    struct work_event launch = {
        .number = 1, .site = scene_site(&diagnosis, "_Z1kv", site), .stream = 1, .grid = grid};
    for (int repeat = 0; repeat < 3; repeat++)
        FEED(&diagnosis, EVENT_REFUSAL, refusal_event, error, launch, limits);
    assert_int_equal(diagnosis.findings.count, 1);
    assert_int_equal(diagnosis.findings.items[0]->count, 3);
    assert_contains(diagnosis.findings.items[0]->message, message);
    if (help)
        assert_contains(diagnosis.findings.items[0]->help, help);
    diagnosis_free(&diagnosis);
}

static void refusals_name_their_limit(void **state)
{
    (void)state;
    struct dim one = {1, 1, 1}, four = {4, 1, 1};
    struct kernel_limits clustered = UNREAD, unclustered = UNREAD, crowded = UNREAD;
    clustered.compiled_cluster = (struct dim){2, 1, 1};
    unclustered.needs_cluster = 1;
    crowded.max_threads = 896;
    crowded.registers = 65;
    assert_refusal(9, (struct dim){(uint32_t)-3, 1, 1}, (struct site){.block = one}, UNREAD,
                   "grid.x is 4,294,967,293", "the value is -3");
    assert_refusal(9, one, (struct site){.block = {8, 0, 1}}, UNREAD, "block.y is 0", "round");
    assert_refusal(9, one, (struct site){.block = {UINT32_MAX, UINT32_MAX, 9}}, UNREAD,
                   "allows 1,024", "at most 1,024");
    assert_refusal(1, four, (struct site){.block = one, .cluster = four}, clustered,
                   "__cluster_dims__ are (2,1,1)", "(2,1,1)");
    assert_refusal(912, four, (struct site){.block = one}, unclustered, "has none",
                   "ClusterDimension");
    assert_refusal(701, one, (struct site){.block = {1000, 1, 1}}, crowded,
                   "73,728 registers after rounding up", "at most 896");
    assert_refusal(400, one, (struct site){.block = one}, UNREAD, "CUDA refused the launch", NULL);
    assert_refusal(222, one, (struct site){.block = one}, UNREAD, "supports CUDA 12.4",
                   "-arch=sm_90");
}

static const struct finding *fault_in(struct diagnosis *diagnosis, uint32_t flags, int error,
                                      struct pointer_facts second)
{
    scene_open(diagnosis, flags);
    uint32_t site = scene_site(diagnosis, "_Z1kI4PairIiiEEvT_PKdsf", (struct site){0});
    FEED(diagnosis, EVENT_WORK, work_event, .sequence = 1, .number = 1, .site = site, .stream = 1);
    FEED(diagnosis, EVENT_ARGUMENT, argument_event, 0, 1, .size = 16);
    FEED(diagnosis, EVENT_ARGUMENT, argument_event, 1, 1, .size = 8, .value = second);
    FEED(diagnosis, EVENT_ARGUMENT, argument_event, 2, 1, .size = 2, .value = {0xfffe});
    FEED(diagnosis, EVENT_ARGUMENT, argument_event, 3, 1, .size = 4, .value = {0x3fc00000});
    FEED(diagnosis, EVENT_FAULT, fault_event, error, .context = 1);
    return diagnosis->findings.items[0];
}

static void arguments_are_typed_from_the_signature(void **state)
{
    (void)state;
    struct diagnosis diagnosis;
    const struct finding *finding = fault_in(
        &diagnosis, 0, 700, (struct pointer_facts){0x1000, .kind = MEMORY_DEVICE, .device = 3});
    const struct argument *arguments = finding->launches.items[0].arguments.items;
    assert_string_equal(arguments[0].type, "Pair<int, int>");
    assert_string_equal(arguments[0].value, "{16 bytes}");
    assert_string_equal(arguments[2].value, "-2");
    assert_string_equal(arguments[3].value, "1.5");
    assert_contains(finding->notes.items[0].message,
                    "the 2nd argument (double const*) points to memory on device 3");
    diagnosis_free(&diagnosis);
}

static void a_launch_is_not_blamed_for_what_others_can_cause(void **state)
{
    (void)state;
    struct diagnosis diagnosis;
    struct pointer_facts fine = {0x1000, .kind = MEMORY_DEVICE};
    assert_contains(fault_in(&diagnosis, PROCESS_UNDER_MPS, 700, fine)->message,
                    "another MPS client");
    diagnosis_free(&diagnosis);
    assert_contains(fault_in(&diagnosis, 0, 214, fine)->message,
                    "memory error while `k<Pair<int, int> >` was running");
    FEED(&diagnosis, EVENT_FAULT, fault_event, 214, .context = 2);
    assert_int_equal(diagnosis.findings.count, 1);
    diagnosis_free(&diagnosis);
}

static void assert_loss(const int64_t (*drains)[2], size_t count, uint64_t lost, bool inexact)
{
    struct diagnosis diagnosis;
    scene_open(&diagnosis, 0);
    FEED(&diagnosis, EVENT_PRINTF_BUFFER, printf_buffer_event, 1, 1024);
    struct printf_position position = {.capacity = 1024};
    for (size_t i = 0; i < count; i++) {
        struct printf_drain_event drain = {EVENT_HEAD(EVENT_PRINTF_DRAIN, printf_drain_event), 1, 0,
                                           drains[i][0], drains[i][1]};
        printf_measure(&position, &drain);
        assert_true(diagnosis_feed(&diagnosis, &drain.head));
    }
    assert_int_equal(diagnosis.printf.total.lost, lost);
    assert_int_equal(diagnosis.printf.total.loss_inexact, inexact);
    assert_int_equal(diagnosis.printf.total.written, drains[count - 1][1]);
    assert_int_equal(diagnosis.findings.count, lost > 0);
    diagnosis_free(&diagnosis);
}

static void printf_loss_is_claimed_only_where_it_is_certain(void **state)
{
    (void)state;
    assert_loss((const int64_t[][2]){{1024, 1024}, {2048, 2048}}, 2, 0, false);
    assert_loss((const int64_t[][2]){{512, 512}, {2048, 2048}}, 2, 512, false);
    assert_loss((const int64_t[][2]){{256, 2048}, {2048, 2048}}, 2, 0, true);
    assert_loss((const int64_t[][2]){{256, 512}, {4096, 4096}}, 2, 2560, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refusals_name_their_limit),
        cmocka_unit_test(arguments_are_typed_from_the_signature),
        cmocka_unit_test(a_launch_is_not_blamed_for_what_others_can_cause),
        cmocka_unit_test(printf_loss_is_claimed_only_where_it_is_certain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
