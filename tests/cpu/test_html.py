"""The HTML report, as Chromium shows it on a laptop's screen."""

import random
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.product import ROOT

RECORDINGS = ROOT / "tests/recordings"
SCREEN = {"width": 1280, "height": 720}
HOSTILE = "faulty\"'><img src=x><script>window.hit=1</script></pre></table>&amp;\x1b[1m"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium, which `tools/setup ci` installs")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(product, browser):
    page, trouble = browser.new_page(viewport=SCREEN), []
    page.set_default_timeout(10_000)
    page.on("request", lambda sent: sent.url.endswith(".html") or trouble.append(sent.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def show(*traces):
        if traces:
            product.cli("report", "--output=report.html", *traces)
        page.goto((product.scratch / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert trouble == []


def in_sight(locator):
    box = locator.bounding_box()
    assert box["x"] + box["width"] <= SCREEN["width"]
    assert box["y"] + box["height"] <= SCREEN["height"]
    return " ".join(locator.inner_text().split())


def lanes(page):
    """The first line of each box in the first finding, by lane."""
    rows = page.locator(".lanes").first.locator("tr:not(.ranges)").all()
    return {
        row.locator("th").inner_text(): row.locator(".box > :first-child").all_inner_texts()
        for row in rows
    }


def test_a_fault_among_streams(show):
    page = show(RECORDINGS / "fault_while_others_wait")
    assert in_sight(page.locator("h1")) == "launchtrace: 1 error"
    assert in_sight(page.locator(".place")) == "launched at kernels/fault_while_others_wait.cu:19"
    assert in_sight(page.locator(".named")).startswith("#1 kernel-fault scatter")
    assert lanes(page) == {
        "stream 1": ["#1 kernel-fault"],
        "stream 2": ["#2"],
        "stream 3": ["#3"],
        "other calls": ["noticed here"],
    }


def test_a_printf_overflow(show):
    page = show(RECORDINGS / "printf_overflow")
    assert in_sight(page.locator(".named")) == "#1 printf-overflow report printf_overflow.cu:13"
    assert "524,288 of 524,288 bytes; lost at least 65,536" in page.locator(".lost").text_content()


def test_the_chart_keeps_every_drain(show, product, app):
    steps = ["launch", "printer,1,10", "sync"] * 300 + ["launch", "printer,1,500", "sync"]
    page = show(product.traced(app, *steps).traces)
    bars = page.locator("rect title").all_text_contents()
    drains = [int((re.findall(r"fullest of (\d+)", bar) or [1])[0]) for bar in bars]
    peaks = [int(re.search(r": ([\d,]+) of", bar)[1].replace(",", "")) for bar in bars]
    assert (len(bars) <= 128, sum(drains), peaks[-1]) == (True, 301, 50 * peaks[0])


def test_the_rank_that_failed_comes_first(show, product, app):
    script = f"""for rank in 0 1 2 3; do
        [ $rank = 2 ] && kernel=faulty || kernel=healthy
        RANK=$rank {app} repeat 5000 warm_up launch $kernel repeat 3 later sync; done"""
    product.cli("run", "--output=report.html", "sh", "-c", script)
    page = show()
    assert in_sight(page.locator("details > p").first).startswith("in rank 2 (")
    assert in_sight(page.locator(".named")).startswith("#5001 kernel-fault faulty")
    processes = page.locator(".list").last.locator("tbody td:first-child").all_inner_texts()
    assert [process[:6] for process in processes] == ["rank 2", "rank 0", "rank 1", "rank 3"]


def test_suspects_are_not_shown_as_culprits(show, product, build_host):
    source = """int main(void) { launch_with("guilty", 0, 0, 200000);
        launch("plain", 1, 1, 0); synchronise(); }"""
    page = show(product.traced(build_host(source), markers="off").traces)
    assert lanes(page)["the default stream"] == ["#1 suspect", "#2 suspect"]
    assert page.locator(".named, .place").count() == 0


def test_a_culprit_from_long_ago_has_its_box(show, product, build_host):
    source = """int main(void) { launch_with("guilty", 1, 0, 1500000);
        for (int i = 0; i < 5000; i++) launch("plain", 1, 1, 2);
        synchronise(); }"""
    page = show(product.traced(build_host(source)).traces)
    assert lanes(page)["stream 1"] == ["#1 kernel-fault"]
    assert (lanes(page)["stream 2"][-1], page.locator("td.gap").count() > 0) == ("#5001", True)


@pytest.mark.parametrize("seed", range(5))
def test_boxes_keep_their_order_and_streams(show, product, app, seed):
    rolls = random.Random(seed)
    streams = [rolls.randrange(1, 20) for _ in range(rolls.randrange(1, 60))]
    guilty = rolls.randrange(len(streams))
    steps = [f"k{n},1,{4096 if n == guilty else 1},{stream}" for n, stream in enumerate(streams)]
    traced = product.traced(app, *(word for step in steps for word in ("launch", step)))
    page = show(traced.traces)
    assert in_sight(page.locator(".named")).startswith(f"#{guilty + 1} refused k{guilty} ")
    boxes = [(box.bounding_box(), box.inner_text()) for box in page.locator(".box").all()]
    numbers = [int(text[1:].split()[0]) for _, text in sorted(boxes, key=lambda box: box[0]["x"])]
    assert numbers == sorted(set(numbers))
    lane_of = {(streams[int(text[1:].split()[0]) - 1], box["y"] // 50) for box, text in boxes}
    assert len(lane_of) == len({stream for stream, _ in lane_of}) == len(lanes(page))


def test_users_text_stays_text(show, product, build_with_ranges):
    source = """#include <launchtrace.h>
        int main(int count, char **words) { launchtrace_label(words[1]); nvtxRangePushA(words[1]);
        launch(words[1], 1, 1, 0); /* </span><img src=y> */
        }"""
    host = build_with_ranges(source, "<img src=z>.c", "-I", ROOT / "include")
    page = show(product.traced(host, HOSTILE).traces)
    assert (
        page.locator("img, body script:not(:last-child)").count(),
        page.evaluate("window.hit"),
    ) == (0, None)
    printable = HOSTILE.replace("\x1b", "\\x1b")
    assert page.locator(".range").get_attribute("title") == printable
    assert f"label: {printable}\n" in page.locator("details pre").inner_text()
    assert "/* </span><img src=y> */" in page.locator("details pre").inner_text()


def test_the_launch_table_can_be_filtered(show, product, app):
    page = show(product.traced(app, "repeat", 3, "Scale", "launch", "sum", "launch", "scan").traces)
    names = page.locator(".list").first.locator("tbody tr:visible td:nth-child(2)")
    assert [name.strip() for name in names.all_inner_texts()] == ["Scale", "scan", "sum"]
    page.get_by_label("Filter Launches").fill("app.c sca")
    assert [name.strip() for name in names.all_inner_texts()] == ["Scale", "scan"]


@pytest.mark.parametrize(
    ("steps", "verdict", "tone"),
    [
        ("launch a sync", "No findings", "clean"),
        ("launch a sync end 3", "No findings, but the command failed", "warning"),
        ("launch a sync end _exit", "No findings, but 1 trace is incomplete", "warning"),
        ("launch faulty", "1 error", "error"),
    ],
)
def test_only_a_whole_clean_run_is_green(show, product, app, steps, verdict, tone):
    product.cli("run", "--output=report.html", app, *steps.split())
    assert show().locator(f"header.{tone} h1").inner_text() == f"launchtrace: {verdict}"


def test_the_page_does_not_grow_with_the_trace(product, app):
    sizes = []
    for count in (100, 200_000):
        traces = product.traced(app, "deep", count, "launch", "faulty", "sync").traces
        sizes.append(len(product.cli("report", "--format=html", traces).stdout))
    assert sizes[1] < sizes[0] + 200


def test_every_recording_has_a_page_with_its_findings(product):
    page = product.cli("report", "--format=html", RECORDINGS).stdout
    text = product.cli("report", RECORDINGS).stdout
    kinds = re.findall(r"^launchtrace: \w+\[([\w-]+)\]", text, re.M)
    assert sorted(re.findall(r"<summary><b>([\w-]+)", page)) == sorted(kinds) != []
