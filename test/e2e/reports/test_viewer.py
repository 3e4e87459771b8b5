"""The HTML report, in a real browser. staged_profile.c lists the figures to expect."""

import json
import os
import re
from pathlib import Path

import pytest

from browser import SHIFT, Browser
from harness import BUILD, ROOT, compile_program, heaptap, run, wait_until

HOSTILE = "</script><img src=x onerror=alert(1)><!--\"';\n\x1b[2J&"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.problems.clear()
    chromium.resize()
    yield chromium
    chromium.settle()
    assert chromium.problems == []


def stage(*stacks):
    run("sh", "-c", '"$@" > run.heaptap', "sh", BUILD / "test/e2e/staged_profile", *stacks)
    heaptap("flamegraph")


@pytest.fixture
def page(browser):
    stage()
    browser.open("run.html")
    browser.choose("#heap", "malloc")
    return browser


@pytest.fixture
def mill(browser):
    stage("mill")
    browser.open("run.html")
    return browser


def box(page, name):
    """Where a function's box is."""
    return page.evaluate(f"""flamegraph.centreOf(flamegraph.rows.flat().find(
        ({{box}}) => box.routine?.shortName === {json.dumps(name)}))""")


def rows(page):
    """The names in the flamegraph, under its root."""
    return page.evaluate("""flamegraph.rows.slice(1).map(
        (row) => row.map(({box}) => nameOf(box.routine)).join(" "))""")


def colour(page, name):
    """The red, green and blue near the top of a box."""
    return page.evaluate(f"""{{
        const {{x, y}} = {json.dumps(box(page, name))};
        const {{left, top}} = flamegraph.canvas.getBoundingClientRect();
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(flamegraph.canvas, Math.round(left - x), Math.round(top - y + 8));
        [...context.getImageData(0, 0, 1, 1).data].slice(0, 3)
    }}""")


def tooltip(page, name):
    page.hover(box(page, name))
    return page.text("#tooltip")


def second(page, time):
    """Where a time is on the timeline."""
    left = page.evaluate('part("timeline").getBoundingClientRect().left')
    height = page.centre("#timeline")["y"] + 15  # clear of the peak's mark
    return {"x": left + page.evaluate(f"placeTime({time})"), "y": height}


def answers_of_page(page):
    """Each answer's title, and the words of its rows."""
    answers = page.evaluate("""[...document.querySelectorAll(".answer-card:not(#resident)")].map(
        (card) => [card.querySelector("h2").firstChild.textContent,
            [...card.querySelectorAll(".answer")].map((row) =>
                [...row.querySelectorAll(".amount > *, .error, .site")]
                    .map((cell) => cell.textContent).join(" "))])""")
    return [(title, [row.split() for row in rows]) for title, rows in answers]


def answers_of_text(report):
    sections = re.findall(r"^([A-Z].*?)  .*\(more: .*\n((?: .*\n)*)", report, re.M)
    row = re.compile(r"^  (?: +(?=[\d.]+% )|[▁-█]+)(.*?)(?:  \[\S+\])?$", re.M)
    return [(title, [words.split() for words in row.findall(body)])
            for title, body in sections if title != "Held"]


def check_answers(page):
    """The page of run.heaptap opens as its text does, and a row's stacks add up to its figure."""
    heaptap("report", "run.heaptap", "-o", "run.html", "-o", "run.txt")
    page.open("run.html")
    expected = answers_of_text(Path("run.txt").read_text())
    assert expected and answers_of_page(page) == expected

    amounts = ":is(#leaked, #never-freed, #most) .answer"
    for at, figure in enumerate(page.texts(f"{amounts} strong")):
        page.evaluate(f"document.querySelectorAll('{amounts}')[{at}].click()")
        assert page.text("#amount") == figure and page.text("#pick")


def test_the_first_screen_has_the_answers_of_the_text_from_all_heaps(page):
    check_answers(page)
    assert page.texts("#never-freed .where") == [
        "malloc · shop (pid 100)", "malloc · shop (pid 100)", "malloc · helper (pid 101)"]
    stage("mill")
    check_answers(page)


def test_the_demo_names_its_leak_at_once_and_a_click_selects_that_line(browser):
    heaptap("record", "--seed", 1, "-o", "run.heaptap", BUILD / "docs/examples/toy_server")
    check_answers(browser)
    browser.open("run.html")
    assert browser.texts(".answer-card h2") == ["Never freed", "At the peak", "Churn"]

    browser.click("#never-freed .answer", "shop.pool")
    assert browser.text("#when") == "still live at the end"
    assert browser.text("#details h2") == "reserve_items"
    assert browser.texts(".crumb") == ["shop.pool"] and "pool_take" in rows(browser)
    assert re.fullmatch(r"toy_server.c:\d+ .*", *browser.texts(".lines .row"))
    browser.press("Escape")
    assert browser.texts("#pick") == []


def test_leaks_are_an_answer_and_their_table_is_one_click_away(browser):
    Path("lose.c").write_text("""void *malloc(unsigned long), *volatile kept;
        void lose(void) { for (int i = 0; i < 100; i++) kept = malloc(1024); }
        int main(void) { lose(); kept = malloc(1); }""")
    heaptap("record", "-i", 1, "-o", "run.heaptap", compile_program(Path("lose.c"), "-O0"))
    check_answers(browser)
    browser.click("#leaked .answer", "lose lose.c:2 ← main")
    assert browser.text("#when").startswith("unreachable") and not browser.texts("#breakdown")
    browser.click("#leaked .more")
    assert browser.text("#breakdown").startswith("What leaked") and not browser.texts("#answers")


def test_python_opens_on_its_total_and_its_modules_stay_apart(browser):
    Path("store.py").write_text("kept = bytearray(3_000_000)\n")
    Path("app.py").write_text("import os, store\nkept = bytearray(5_000_000)\nos._exit(0)\n")
    heaptap("record", "--seed", 1, "--python", "-o", "run.heaptap", "/usr/bin/python3", "app.py")
    check_answers(browser)
    browser.open("run.html", "#tab=functions")
    assert browser.evaluate("[...part('heap').options].map(({text}) => text).sort()") == [
        "libc.malloc · part of python.total", "python · part of python.total", "python.total"]
    assert browser.text("#details h2") == "python.total"
    assert [row.split()[-2:] for row in browser.texts("tbody tr")[:2]] == [
        ["<module>", "app.py"], ["<module>", "store.py"]]

    text = heaptap("diff", "run.heaptap", "run.heaptap").stdout
    assert re.findall(r"^(\S+)  sampled", text, re.M) == ["python.total"]


def test_a_suspect_names_its_process_and_opens_it_over_the_time_that_it_grew(mill):
    mill.click("#growth .answer", "drip")
    assert mill.text(".answer.chosen .where") == "malloc · helper (pid 101)"
    assert mill.evaluate("part('process').selectedOptions[0].text") == "helper (pid 101)"
    first, last = re.findall(r"([\d.]+ KiB) at", mill.text(".answer.chosen .detail"))
    assert f"{first} → {last}" in mill.text("#details") and mill.text("#details h2") == "drip"


def test_a_half_is_rounded_as_the_text_rounds_it(page):
    shown = page.evaluate("[1152, 1408, 10496, 102912].map((size) => formatAmount(size, 'bytes'))")
    assert shown == [f"{1.125:.2f} KiB", f"{1.375:.2f} KiB", f"{10.25:.1f} KiB", f"{100.5:.0f} KiB"]


def test_a_thread_has_the_peak_of_a_process_that_has_it(page):
    page.choose("#thread", "helper")
    assert page.text("#amount") == "64.0 KiB" and "in helper (pid 101)" in page.text("#remarks")
    page.choose("#process", "shop")
    assert page.text("#amount") == "750 KiB"
    assert page.evaluate("[...part('thread').options].map(({text}) => text)") == [
        "All threads", "shop", "worker"]


def test_the_table_charges_the_sites_of_the_text(mill):
    mill.press("3")
    for key, options, name in ("3", [], "parse"), ("a", ["--all-frames"], "append"):
        mill.press(key)
        report = heaptap("report", "--heap", "malloc", "--top", 9, *options).stdout
        sites = re.findall(r"% +(\S+ \S+) exact +(\w+)  ", report.partition("Top sites")[2])[:9]
        expected = [site for site in sites if site[1] != "grow"]
        shown = [re.match(r"(\S+ \w*B).* (\w+) \S+$", row) for row in mill.texts("tbody tr")[:8]]
        assert [row.groups() for row in shown if row[2] != "grow"] == expected
        assert ("50.0 KiB", name) in expected


def test_functions_that_share_a_name_stay_apart_and_list_their_lines(mill):
    assert rows(mill)[1].startswith("fill grow grow")
    assert mill.texts(".allocated .row")[1:3] == [
        "grow (a/util.c) 400 KiB", "grow (b/util.c) 200 KiB"]
    assert "/src/a/util.c line 11: 300 KiB · line 110: 100 KiB" in tooltip(mill, "grow")
    mill.click(".allocated .row", "a/util.c")
    assert mill.texts(".lines .row") == ["a/util.c:11 300 KiB", "a/util.c:110 100 KiB"]

    heaptap("diff", "run.heaptap@2s", "run.heaptap@8s", "-o", "diff.html")
    mill.open("diff.html")
    assert mill.evaluate("FUNCTIONS.filter(({name}) => name === 'grow').map(homeOf).sort()") == [
        "a/util.c", "b/util.c"]


def test_search_finds_a_line_and_says_what_is_wrong_with_an_expression(mill):
    for wanted, found in [
        ("util.c:11", "500 KiB"), ("a/util.c:11", "300 KiB"), ("/c:1.0/", "100 KiB"),
        ("util.c:1", "No match"), ("src", "No match"), ("/(/", "Not a regular expression: unterm"),
    ]:
        mill.press("/", *wanted, "Enter")
        assert mill.text("#matched").startswith(found)


def test_back_undoes_a_search_and_nothing_else(page):
    page.click(box(page, "serve"))
    page.press("/", *"leak", "Enter", "/", *"spike", "Enter")
    for search in "leak", "":
        page.evaluate("history.back()")
        wait_until(lambda: page.evaluate("searchField.value") == search)
        assert page.texts(".crumb") == ["malloc", "main", "serve"]


def test_what_a_list_leaves_out_can_be_opened_and_sorting_starts_at_the_top(mill):
    mill.click(".allocated .row", "246 more")
    assert len(mill.texts(".allocated .row")) == 8 + 100 + 1
    mill.click("#most .more")
    mill.click("tbody .more", "more functions")
    assert "small_1" in mill.texts("tbody button")
    assert mill.evaluate("part('table-scroller').scrollTop") > 0
    mill.click("th button", "Total")
    assert mill.evaluate("part('table-scroller').scrollTop") == 0


def test_a_diff_has_the_rankings_of_the_text_across_heaps(mill):
    moments = "run.heaptap@2s", "run.heaptap@8s"
    text = heaptap("diff", *moments, "-o", "-", "-o", "diff.html").stdout
    mill.open("diff.html")
    assert mill.texts("#shrank .answer") == [
        "-9.00 MiB exact take shop.cc ← drain 9.00 MiB → 0 B · malloc"]
    assert mill.texts("#grew .name") == ["take", "hoard", "drip"]
    in_text = [(words[0], words[-4:]) for words in map(str.split, text.splitlines()) if words]
    for figure, site in zip(mill.texts(".answer strong"), mill.texts(".answer .site")):
        assert (figure.split()[0], site.split()) in in_text

    mill.click("#shrank .answer")
    assert (mill.text("#amount"), rows(mill)) == ("-9.00 MiB", ["main", "drain", "take"])
    mill.click("#grew .answer", "hoard")
    assert mill.texts(".crumb") == ["pool"]

    mill.open("diff.html", "#tab=functions&sort=total")
    assert sorted(mill.texts("tbody button")[:2]) == ["drain", "fill"]
    heaptap("diff", "run.heaptap", "run.heaptap", "-o", "diff.html")
    mill.open("diff.html")
    assert mill.text("#answers") == "No site changed beyond the sampling error"


@pytest.mark.parametrize("width", [960, 640])
def test_a_narrow_window_keeps_names_and_breadcrumbs(mill, width):
    def cut(selector):
        return mill.evaluate(f"""[...document.querySelectorAll("{selector}")].filter(
            (each) => each.clientWidth < Math.max(each.scrollWidth, 1)).map((e) => e.innerText)""")

    mill.resize(width)
    mill.settle()
    mill.click("#growth .answer", "drip")
    mill.click("#scroller")
    mill.click(box(mill, "drip"))
    assert len(mill.texts(".crumb")) == 3 and cut("html, .site, .crumb") == []
    mill.press("3")
    assert cut("html, td") == []
    assert mill.evaluate("document.querySelector('th.name').clientWidth") > 220
    mill.choose("#heap", "pool")
    mill.press("b")
    assert cut("td") == []


def test_a_list_is_one_stop_for_the_keyboard_and_shortcuts_outlive_a_picker(mill):
    mill.evaluate("part('heap').focus()")
    mill.press("3", "/", "Enter", "ArrowDown", "Enter")
    assert mill.text("#details h2").startswith("grow")
    mill.press("Tab", "Tab", "Tab", "Enter")
    assert mill.text("#details h2").startswith("main")


def test_shift_and_an_arrow_move_one_end_of_a_range_either_way(page):
    page.evaluate("part('timeline').focus()")
    page.press("Home", *["ArrowRight"] * 3)
    for keys, when in [
        (["ArrowRight"] * 2, "from 3.00 s (warm) to 5.00 s"),
        (["ArrowLeft"] * 4, "from 1.00 s to 3.00 s (warm)"),
    ]:
        page.press(*keys, modifiers=SHIFT)
        assert page.text("#when") == f"live {when}"


def test_misuses_and_reserved_capacity_are_shown(page):
    page.choose("#heap", "pool")
    page.click("#notices summary")
    assert page.text("#notices") == (
        "Misuse of pool in shop (pid 100) at 2.00 s: a block was freed twice "
        "The call: free_again /src/shop.cc:7 The earlier call: free_first /src/shop.cc:7"
    )
    assert "16.0 MiB reserved at most" in page.text("#remarks")
    page.click("#metric button", "live")
    assert "8.00 MiB reserved at the end" in page.text("#remarks")


def test_losses_and_cut_stacks_are_on_the_first_screen(browser):
    heaptap("report", ROOT / "test/data/version1.heaptap", "-o", "a.html")
    browser.open("a.html")
    assert "Warning: arena: lost 2 samples, standing for 64 B" in browser.text("#notices")
    browser.choose("#heap", "arena")
    assert "stacks are cut short for 64 B" in " ".join(browser.texts(".notes"))
    assert browser.text("#remarks").startswith("incomplete")


def test_a_click_zooms_and_a_breadcrumb_goes_back(page):
    assert rows(page) == ["main", "serve Cache::grow", "spike leak"]
    page.click(box(page, "serve"))
    assert rows(page) == ["main", "serve", "spike leak"]
    assert page.texts(".crumb") == ["malloc", "main", "serve"]
    assert page.text("#details .figures") == "550 KiB exact · 51 blocks · 73.3% of all"
    page.click(".crumb", "malloc")
    assert rows(page)[1] == "serve Cache::grow"


def test_the_tooltip_gives_figures_and_place_and_marks_inlining(page):
    assert tooltip(page, "Cache::grow") == (
        "Cache<int>::grow(int) 200 KiB exact · 200 blocks · 26.7% of all "
        "/src/shop.cc:42 · inlined /bin/shop"
    )
    assert "inlined" not in tooltip(page, "main")


def test_search_counts_each_stack_once_and_colours_what_matches(page):
    page.press("/", *"/SERVE|leak/")
    assert page.text("#matched") == "550 KiB · 73.3% of the view"
    assert colour(page, "serve") == colour(page, "leak") != colour(page, "spike")
    page.click(box(page, "serve"))
    assert page.text("#matched") == "550 KiB · 100.0% of the view"


def test_the_graph_inverts_and_unfolds(page):
    page.click("#inverted")
    assert rows(page) == ["spike Cache::grow leak", "serve main serve", "main main"]
    page.click("#types")
    assert rows(page)[0] == "spike Cache<int>::grow(int) leak"
    page.click("#wrappers")
    assert rows(page)[0] == "spike operator new(unsigned long) leak"


def test_wrappers_and_filters_from_the_command_line_apply(page):
    heaptap("flamegraph", "--alloc-fn", "serve")
    page.open("run.html")
    page.choose("#heap", "malloc")
    assert rows(page) == ["main", "Cache::grow"]

    heaptap("flamegraph", "run.heaptap@warm", "--hide", "serve", "--tag", "requests")
    page.open("run.html")
    assert page.text("#headline").startswith("30.0 KiB live at 3.00 s (warm)")
    assert rows(page) == ["main", "leak"]


def test_peaks_of_processes_do_not_add_but_what_is_live_does(page):
    assert page.text("#amount") == "750 KiB"
    assert "in shop (pid 100), the highest of 2" in page.text("#remarks")
    page.click("#metric button", "live")
    assert page.text("#amount") == f"{100 + 200 + 64} KiB"
    page.click("#metric button", "allocated")
    page.click("#unit button", "blocks")
    assert page.text("#amount") == f"{100 + 1 + 100_000 + 200 + 64:,} blocks"


def test_filters_pick_a_process_a_thread_and_a_tag(page):
    page.choose("#process", "helper")
    assert (page.text("#amount"), rows(page)) == ("64.0 KiB", ["main", "assist"])
    page.choose("#process", "All")
    page.choose("#thread", "worker")
    assert page.text("#amount") == "550 KiB"
    page.choose("#tag", "requests")
    assert (page.text("#amount"), rows(page)) == ("50.0 KiB", ["main", "serve", "leak"])
    page.choose("#heap", "pool")
    assert rows(page) == ["main", "hoard steady"]


def test_the_timeline_picks_a_moment_a_range_and_the_peak(page):
    assert page.evaluate('document.querySelector("#timeline .snapshot").textContent') == "warm"
    page.hover(second(page, 3))
    assert page.text("#tooltip").startswith("3.00 s (warm) · 294 KiB live · RSS, summed 3.00 MiB")
    page.click(second(page, 3))
    assert page.text("#headline").startswith(f"{30 + 200 + 64} KiB live at 3.00 s (warm)")

    page.drag(second(page, 8), second(page, 5))
    assert page.text("#headline").startswith("-470 KiB live from 5.00 s to 8.00 s")
    assert page.texts("#details .row") == ["spike -500 KiB", "leak +30.0 KiB"]
    page.click("#metric button", "allocated")
    assert page.text("#amount") == f"{(30 * 1024 + 30_000 * 16) / 1024:.0f} KiB"

    page.click("#peak-mark")
    assert page.text("#headline").startswith("750 KiB at the peak")


def test_the_table_sorts_and_shows_callers_callees_and_histograms(page):
    page.click("#tab button", "functions")
    assert page.texts("tbody tr")[0] == "500 KiB66.7% 500 KiB66.7% spike shop.cc"
    page.click("th button", "Total")
    assert page.texts("tbody button") == ["main", "serve", "spike", "Cache::grow", "leak"]
    page.click("th button", "Function")
    page.click("th button", "Function")
    assert page.texts("tbody button") == ["spike", "serve", "main", "leak", "Cache::grow"]

    page.click("tbody button", "serve")
    assert page.texts(".callers .row") == ["main 550 KiB"]
    assert page.texts(".callees .row") == ["spike 500 KiB", "leak 50.0 KiB"]
    titles = page.evaluate('[...document.querySelectorAll(".column")].map(({title}) => title)')
    assert [title.split(", ")[0] for title in titles if ": 0 blocks" not in title] == [
        "16: 100,000 blocks", "1K: 100 blocks", "1M: 1 block",
        "10µs: 100,000 blocks", "10s: 1 block", "live: 100 blocks",
    ]


def test_the_keyboard_reaches_the_timeline_and_the_flamegraph(page):
    while page.evaluate("document.activeElement.id") != "timeline":
        page.press("Tab")
    page.press("Home", "ArrowRight", "ArrowRight")
    page.press("ArrowLeft", modifiers=SHIFT)
    assert page.text("#headline").startswith("+110 KiB live from 1.00 s to 2.00 s")

    page.press("Tab", "Tab", "Tab", "Tab", "Tab", *["ArrowDown"] * 3, "ArrowRight")
    assert page.text("#tooltip .name") == "serve"
    page.press("Enter")
    assert page.texts(".crumb") == ["malloc", "main", "serve"]
    page.press("Backspace")
    assert page.texts(".crumb") == ["malloc", "main"]
    page.press("Escape", "Escape", "b")
    assert page.text("#headline").startswith("364 blocks still live at the end")


def test_the_url_holds_the_view_and_back_undoes_a_step(page):
    page.choose("#thread", "worker")
    page.drag(second(page, 2), second(page, 5))
    page.press("i", "t", "/", *"lea", "Enter")
    page.click(box(page, "spike"))
    seen = page.text("body")

    page.evaluate("history.back()")
    wait_until(lambda: page.texts(".crumb") == ["malloc"])
    page.evaluate("history.forward()")
    wait_until(lambda: page.texts(".crumb") == ["malloc", "spike"])
    page.open("run.html", page.evaluate("location.hash"))
    assert page.text("body") == seen
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"


def test_a_fragment_that_makes_no_sense_gives_the_usual_view(page):
    page.open("run.html")
    usual = page.text("body")
    page.open("run.html", "#heap=9&metric=toString&at=1.5&zoom=x.7&function=-3&tab=%&thread=NaN")
    assert page.text("body") == usual


def test_a_diff_colours_growth_and_shrinkage(page):
    heaptap("diff", "run.heaptap@5s", "run.heaptap@8s", "--heap", "malloc", "-o", "diff.html")
    page.open("diff.html")
    assert page.text("#amount") == "-470 KiB"
    assert page.texts(".answer") == [
        "+30.0 KiB exact leak shop.cc ← serve 50.0 KiB → 80.0 KiB",
        "-500 KiB exact spike shop.cc ← serve 500 KiB → 0 B",
    ]
    (red, _, blue), (other_red, _, other_blue) = colour(page, "leak"), colour(page, "spike")
    assert red > blue and other_blue > other_red


def test_a_change_within_the_sampling_error_is_marked_alike_in_a_diff_and_a_range(page):
    page.choose("#heap", "pool")
    page.drag(second(page, 2), second(page, 8))
    steady, hoard = (tooltip(page, name).split(" · ") for name in ("steady", "hoard"))
    assert "within the sampling error" in steady[-1] and "within" not in hoard[-1]

    heaptap("diff", "run.heaptap@2s", "run.heaptap@8s", "--heap", "pool", "-o", "diff.html")
    page.open("diff.html")
    assert page.texts("#grew .name") == ["hoard"]
    assert tooltip(page, "hoard").startswith(hoard[0])
    assert tooltip(page, "steady").startswith(steady[0])
    assert "within the sampling error" in tooltip(page, "steady")


def test_a_crowd_of_stacks_is_pruned_and_keeps_the_totals_of_the_text(browser):
    stage(45_000)
    assert Path("run.html").stat().st_size < 20e6
    browser.open("run.html")
    assert "summed as [small calls]" in browser.text("#notes")

    report = heaptap("report", "--heap", "pool").stdout
    for metric, label in ("peak", "peak"), ("live", "still live"), ("allocated", "allocated"):
        browser.click("#metric button", metric)
        figures = re.search(rf"{label} +(\S+ \S+ ±\S+) +(\S+ blocks)", report).groups()
        assert browser.text("#details .figures").startswith(" · ".join(figures))

    # A row's stacks are all light, and still add up to its figure.
    browser.click("#most .answer")
    assert browser.text("#amount") == browser.text("#most .answer strong")
    browser.press("Escape")
    browser.click("#metric button", "allocated")

    # The lines that allocate outlive the pruning of their callers.
    folded = heaptap("report", "--metric", "allocated", "--format", "folded").stdout
    expected = sum(map(int, re.findall(r";make_50 (\d+)", folded)))
    shown = browser.evaluate(
        'currentFunctions().find(({routine}) => routine.name === "make_50").self.amount'
    )
    assert shown == pytest.approx(expected, rel=1e-4)


def test_hostile_names_stay_text(browser):
    program = compile_program("reported.c", libheaptap=True)
    name = HOSTILE + os.fsdecode(b"\xff")
    heaptap("record", "-i", 1, "--heap", "<*", "-o", "a.heaptap", "-o", "a.html", program, name)
    heaptap("diff", "a.heaptap", "a.heaptap", "-o", "b.html")

    for path in "a.html", "b.html":
        browser.open(path)
        browser.hover(browser.centre("#scroller"))
        for selector in "#heap option", ".crumb", "#details h2":
            text = browser.evaluate(f"document.querySelector('{selector}').textContent")
            assert text == HOSTILE + "\ufffd"
        assert browser.evaluate("[document.images.length, document.scripts.length]") == [0, 2]


def test_a_profile_with_no_heap_says_why(browser):
    heaptap("record", "--heap", "absent", "-o", "a.html", "--", "true", status=None)
    browser.open("a.html")
    assert "nothing was recorded" in browser.text("#notes")


def test_a_pprof_file_gets_the_parts_that_it_has_figures_for(page):
    heaptap("report", "--heap", "malloc", "-o", "run.pb.gz")
    heaptap("flamegraph", "run.pb.gz", "-o", "other.html")
    page.open("other.html")
    assert page.texts("#metric button") == ["Live", "Allocated"]
    assert page.text("#amount") == "364 KiB"
    assert page.texts("#timeline, .histogram") == []


def test_folded_stacks_get_a_page_with_no_blocks(browser):
    Path("in.folded").write_text("main;load 4096\n")
    heaptap("flamegraph", "in.folded", "-o", "folded.html")
    browser.open("folded.html")
    browser.press("b")
    assert browser.text("#amount") == "4.00 KiB"
    assert browser.texts("#unit button") == []
    assert "block" not in browser.text("body")


# Resident memory. staged_accounts.c lists the figures to expect.


def open_accounts(browser, *options, words=()):
    stager = BUILD / "test/e2e/staged_accounts"
    run("sh", "-c", '"$@" > run.heaptap', "sh", stager, *words)
    heaptap("report", "run.heaptap", *options, "-o", "run.html")
    browser.open("run.html")


def test_the_page_opens_with_the_largest_parts_as_the_text_does(browser):
    open_accounts(browser)
    section = re.search(r"^resident .*\n((?: .*%.*\n)+)", heaptap("report").stdout, re.M)[1]
    parts = [re.sub(r" +\d+% | \(.*", " ", line).split() for line in section.splitlines()]
    shown = zip(browser.texts("#resident .answer strong"), browser.texts("#resident .site"))
    assert [f"{figure} {site.partition(' (')[0]}".split() for figure, site in shown] == parts
    assert browser.text(".answer-card h2") == "Resident 188 MiB"

    browser.click("#resident .answer", "pinned by")
    assert (browser.text("#amount"), browser.text("#details h2")) == ("98.0 MiB", "pin")


def test_the_whole_account_is_one_click_away_and_leads_to_an_owners_stacks(browser):
    open_accounts(browser)
    browser.click("#resident .more")
    assert browser.text("#breakdown h2") == (
        "Where the resident memory is 188 MiB "
        "RSS of shop (pid 100) at the highest, at 5.00 s · 3.00 MiB more in swap all answers"
    )
    assert browser.texts(".line .group")[:3] == [
        "freed but resident 100 MiB 53.2%",
        "anonymous mappings 32.0 MiB 17.0%",
        "live blocks 20.0 MiB 10.6%",
    ]
    assert browser.texts(".carved") == ["of which python 24.0 MiB"]
    assert "malloc_trim(0) would give back about 50.0 MiB" in browser.text(".advice")

    # Totals are measured, and only the shares in them are sampled.
    assert browser.text("#remarks").startswith("exact")
    assert "100 MiB exact" in tooltip(browser, "[freed but resident]")
    assert "98.0 MiB ±10%" in tooltip(browser, "[pinned by]")
    browser.press("/", *"/^pin$/", "Enter")
    assert browser.text("#matched").startswith("102 MiB")

    # What pin has live is not among what it pins.
    browser.click(".owner", "pinned by pin shop.c:7 ← main")
    assert browser.text("#details h2") == "pin"
    assert browser.text("#details .figures").startswith("98.0 MiB ±10%")
    browser.click(".owner", "libc.so.6")
    assert browser.texts(".crumb") == ["resident", "[code and files]", "libc.so.6"]

    browser.click("#metric button", "peak")
    assert browser.texts("#most .name") == ["keep"]


def test_the_timeline_stacks_the_parts_and_picks_the_accounts_that_have_owners(browser):
    open_accounts(browser, "--metric", "resident")
    browser.choose("#process", "shop")
    assert len(browser.texts("#layers .swatch")) == len(browser.texts(".minor .group, .line")) == 9
    browser.hover(second(browser, 2))
    assert browser.text("#tooltip").startswith("2.00 s · RSS 128 MiB · 3.00 MiB more in swap")
    assert "freed but resident 40.0 MiB" in browser.text("#tooltip")

    browser.click(second(browser, 2))
    assert browser.text("#amount") == "148 MiB" and "(warm)" in browser.text("#when")
    browser.open("run.html", browser.evaluate("location.hash"))
    assert browser.text("#amount") == "148 MiB"
    browser.evaluate('part("timeline").focus()')
    browser.press("End")
    assert browser.text("#amount") == "168 MiB"


def test_the_account_is_one_step_from_another_metric_and_words_a_ranking_so(browser):
    open_accounts(browser, "--metric", "live")
    assert browser.texts("#breakdown") == []
    browser.click("#metric button", "resident")
    assert browser.text("#amount") == "188 MiB"

    open_accounts(browser, "--metric", "resident", words=["unknown"])
    assert browser.text(".owner") == "likely pinned by pin shop.c:7 ← main 98.0 MiB ranked"
    assert "a ranking" in browser.text("#notes")


def test_a_process_with_an_account_and_no_heap_has_only_that_metric(browser):
    open_accounts(browser, "--pid", 102)
    browser.press("m", "b")
    assert browser.texts("#metric button") == ["Resident"]
    assert browser.text("#amount") == "50.0 MiB"


def test_a_diff_of_resident_memory_lists_the_parts_that_changed(browser):
    open_accounts(browser)
    heaptap(
        "diff", "run.heaptap@warm", "run.heaptap@end", "--pid", 100, "--metric", "resident",
        "-o", "diff.html",
    )
    browser.open("diff.html")
    assert browser.texts(".group") == ["freed but resident +20.0 MiB 60.0 MiB → 80.0 MiB"]
    assert browser.text(".owner").startswith("pin shop.c ← main +20.0 MiB ±")
    assert "+20.0 MiB exact" in tooltip(browser, "[freed but resident]")


def test_a_recording_with_no_account_says_so(browser):
    heaptap("report", ROOT / "test/data/version1.heaptap", "-o", "a.html")
    browser.open("a.html", "#metric=resident&derived=0&group=1")
    assert browser.text("#account-line") == "This profile has no account of resident memory."
    assert browser.texts("#most") and "Resident" not in browser.texts("#metric button")
