#include "options/options.h"
#include "scene.h"
#include "trace/errors.h"
#include "trace/functor.h"
#include "trace/names.h"

#include <string.h>

static void assert_made(char *made, const char *expected)
{
    assert_string_equal(made, expected);
    free(made);
}

static void printable_text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    struct text text = {0};
    text_add_printable(&text, "\xc3\xa9\033[2J\n\xc2\x9b\xff\xed\xa0\x80\xc0\xaf");
    assert_made(text_take(&text), "\xc3\xa9\\x1b[2J\\x0a\\xc2\\x9b\\xff\\xed\\xa0\\x80\\xc0\\xaf");
}

static void numbers_read_well(void **state)
{
    (void)state;
    assert_string_equal(grouped(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(byte_size(1536).text, "1.5 KiB");
    assert_string_equal(duration(2000000).text, "2 ms");
    assert_string_equal(error_name(12345).text, "12345");
}

static void long_names_are_shortened_from_the_inside(void **state)
{
    (void)state;
    struct text name = {0};
    text_add(&name, "at::(anonymous namespace)::apply<4, Functor<");
    for (int i = 0; i < 100; i++)
        text_add(&name, "float*, ");
    text_add(&name, "int> >(int, Array<char*>)");
    assert_made(name_shortened(name.bytes), "at::apply<4, Functor<...> >(int, Array<...>)");
    assert_made(name_identifier(name.bytes), "apply");
    assert_made(name_shortened("greet[abi:v1][abi:cw51](int)"), "greet(int)");
    assert_made(name_demangled("_ZN2ns4fillIiEEvPT_"), "ns::fill<int>(int*)");
    assert_true(name_matches("FILL", "_ZN2ns4fillIiEEvPT_"));
    assert_false(name_matches("fil", "_ZN2ns4fillIiEEvPT_"));
    text_free(&name);
}

static void the_functor_of_a_template_is_found(void **state)
{
    (void)state;
    assert_made(functor_in("mk::run<mk::For<Flux> >(mk::For<Flux>)"), "Flux");
    assert_made(functor_in("at::each<4, at::CUDAFunctor_add<float> >(int)"), "CUDAFunctor_add");
    assert_made(functor_in("cub::each<long, grow(float&)::{lambda(int)#1}>(long)"),
                "lambda in grow");
    assert_made(
        functor_in("at::each<at::gather<true>::operator()<at::Add>(long)::{lambda(int)#1}>()"),
        "lambda in gather");
    assert_made(functor_in("cub::each<thrust::fill::functor<int> >(int)"), "fill");
    assert_null(functor_in("fill<unsigned int, 4>(int*)"));
    assert_null(functor_in("fill(Pair<Flux>)"));
}

static struct options options_from(char *variable, const char *complaint)
{
    struct options options = options_defaults(FOR_TRACER);
    struct text problems = {0};
    options_read_environment(&options, (char *[]){"PATH=/bin", variable, NULL}, &problems);
    if (complaint)
        assert_contains(text_string(&problems), complaint);
    else
        assert_string_equal(text_string(&problems), "");
    text_free(&problems);
    return options;
}

static void options_take_values_as_people_write_them(void **state)
{
    (void)state;
    assert_int_equal(options_from("LAUNCHTRACE_MARKERS= Off\r", NULL).markers, MARKERS_OFF);
    assert_int_equal(options_from("LAUNCHTRACE_PRINTF_BUFFER=64 MiB", NULL).printf_buffer,
                     64 << 20);
    assert_int_equal(options_from("LAUNCHTRACE_EXIT_WAIT_S=.25s", NULL).exit_wait, 250000000);
    assert_int_equal(options_from("LAUNCHTRACE_EXIT_WAIT_S=", NULL).exit_wait, 5000000000);
    assert_true(options_from("LAUNCHTRACE_SYNC_EACH_LAUNCH=1", NULL).sync_each_launch);
}

static void a_bad_option_is_named_and_keeps_its_default(void **state)
{
    (void)state;
    assert_int_equal(options_from("LAUNCHTRACE_LOG=verbose", "one of brief, all, findings").log,
                     LOG_BRIEF);
    assert_int_equal(options_from("LAUNCHTRACE_ERROR_EXITCODE=256", "0 to 255").error_exitcode, 0);
    assert_int_equal(options_from("LAUNCHTRACE_TRACE_LIMIT=99999999999999T", "a size").trace_limit,
                     1 << 30);
    assert_int_equal(options_from("LAUNCHTRACE_HANG_TIMEOUT_S=-1", "seconds").hang_timeout, 0);
    assert_null(options_from("LAUNCHTRACE_LOG_FILE=a%x", "%p").log_file);
    options_from("LAUNCHTRACE_MARKER=off", "did you mean LAUNCHTRACE_MARKERS?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(numbers_read_well),
        cmocka_unit_test(long_names_are_shortened_from_the_inside),
        cmocka_unit_test(the_functor_of_a_template_is_found),
        cmocka_unit_test(options_take_values_as_people_write_them),
        cmocka_unit_test(a_bad_option_is_named_and_keeps_its_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
