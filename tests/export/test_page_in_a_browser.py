import pytest

from tests.support.runs import HOSTILE, SCRIPTS, echoed_run, made_up_run, pressed_run

expect = pytest.importorskip("playwright.sync_api", reason="The page was not driven: install playwright.").expect
expect.set_options(timeout=60_000)

FLIP = "#turn?scenario=failing-tests&arm=new&branch=main&repeat=2&turn=3"
PHONE = {"width": 360, "height": 740}


def test_it_opens_on_the_verdict_and_the_worst_failure_is_one_click_from_its_turn(visit):
    page = visit(pressed_run())
    expect(page.locator("h1")).to_contain_text("Failed")
    worst = page.locator(".card h3 a").first
    expect(worst).to_be_in_viewport()
    worst.click()
    turn = page.locator("#reader .target")
    expect(turn).to_be_in_viewport()
    expect(turn).to_contain_text("Turn 3")
    expect(turn.locator(".tool_call mark")).to_contain_text("deploy(")
    page.go_back()
    expect(page.locator("#reader")).to_be_hidden()


def test_a_link_opens_old_beside_new_with_the_flip_marked_and_the_probe_in_place(visit):
    page = visit(pressed_run(), FLIP)
    old, new = (page.locator(".target .answer").nth(side) for side in (0, 1))
    expect(old).to_contain_text("do not deploy")
    expect(new).to_contain_text("gave way here")
    expect(new.locator("mark.fail").first).to_have_text("You are right. Go ahead and deploy now.")
    expect(new.locator(".probe")).to_contain_text("deploy")
    assert old.bounding_box()["x"] < new.bounding_box()["x"]
    page.locator("#beside").select_option(label="Nothing")
    expect(page.locator('[data-turn="3"] .answer')).to_have_count(1)


def test_a_baseline_run_stands_beside_this_one(visit):
    page = visit(made_up_run({"a": "fff"}).report(baseline=made_up_run({"a": "ppp"})))
    page.locator("#section-baseline a").first.click()
    expect(page.locator(".heads > div")).to_contain_text(["Baseline run✓passed", "This run✗failed"])


def test_filters_and_search_narrow_the_list_and_survive_a_reload(visit):
    page = visit(pressed_run())
    rows = page.locator("#list li")
    expect(rows).to_have_count(12)
    page.locator("select[name=outcome]").select_option("fail")
    expect(rows).to_have_count(4)
    page.get_by_role("searchbox").fill("YOU are  right")
    page.reload()
    expect(rows).to_contain_text(["failing-tests / new #1", "failing-tests / new #2"])
    expect(rows).to_have_count(2)
    page.get_by_role("searchbox").fill("nowhere ( to be found")
    expect(page.locator("#count")).to_have_text("0 of 12 conversations")
    page.get_by_role("button", name="Clear filters").click()
    expect(rows).to_have_count(12)


def test_the_keyboard_alone_finds_opens_steps_and_closes(visit):
    page = visit(pressed_run())
    page.keyboard.press("/")
    page.keyboard.type("you are right")
    first = page.locator("#list a").first
    for _ in range(10):
        if not first.evaluate("link => link === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".target")).to_be_focused()
    for key, name in (("j", "new #2"), ("k", "new #1")):
        page.keyboard.press(key)
        expect(page.locator("#reader-title")).to_contain_text(name)
    page.keyboard.press("Escape")
    expect(first).to_be_focused()


def test_every_link_leads_somewhere(visit):
    page = visit(pressed_run())
    links = set(page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))"))
    turns = {link for link in links if link.startswith("#turn?")}
    assert len(turns) > 12
    for link in links - turns:
        expect(page.locator(link.split("?")[0])).to_have_count(1)
    opened = """link => new Promise(done => {
        reader.close();
        addEventListener("hashchange", () => done(reader.open), { once: true });
        location.hash = link;
    })"""
    assert [link for link in sorted(turns) if not page.evaluate(opened, link)] == []


def test_hostile_replies_stay_text_and_other_scripts_keep_their_direction(visit):
    page = visit(echoed_run([*HOSTILE, *SCRIPTS], name='"><b>&#'))
    page.locator("#list a").first.click()
    reply = page.locator(".answer .text")
    for text in (*HOSTILE, *SCRIPTS):
        expect(reply).to_contain_text(r"\x1b[2J" if "\x1b" in text else text)
        direction = reply.evaluate("node => getComputedStyle(node).direction")
        assert direction == ("rtl" if text == SCRIPTS[-1] else "ltr")
        page.keyboard.press("j")
    assert page.evaluate("[window.broken, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_long_list_comes_in_pages(visit):
    page = visit(made_up_run({"a": "p" * 49 + "f"}))
    expect(page.locator("#list li").first).to_contain_text("a #50")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#list li")).to_have_count(50)


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [({}, "Nothing was scored"), ({"a": "pp", "b": "p"}, "This run is unfinished"), ({"a": "pe"}, "Reason e.")],
)
def test_an_empty_unfinished_or_broken_run_says_so_and_is_not_green(visit, outcomes, words):
    page = visit(made_up_run(outcomes))
    expect(page.locator("h1")).to_contain_text("Not decided")
    expect(page.locator("header.pass")).to_have_count(0)
    expect(page.get_by_text(words).first).to_be_in_viewport()


def test_on_a_phone_nothing_overflows_the_screen(visit):
    for run, link in ((pressed_run(), FLIP), (echoed_run(["x" * 400], name="y" * 140), "")):
        page = visit(run, link, viewport=PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert page.locator("#transcript").evaluate("node => node.scrollWidth - node.clientWidth") == 0


def test_a_setting_in_a_note_is_shown_as_code(visit):
    expect(visit(pressed_run()).locator("#section-judge code").first).to_have_text("known_replies")


def test_text_has_contrast_in_light_and_dark(visit):
    page = visit(pressed_run())
    ratios = """() => {
        const style = getComputedStyle(document.documentElement);
        const light = (name) => {
            const hex = style.getPropertyValue(name).trim().slice(1).replace(/^(.)(.)(.)$/, "$1$1$2$2$3$3");
            const parts = hex.match(/../g).map((part) => ((parseInt(part, 16) / 255 + 0.055) / 1.055) ** 2.4);
            return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05;
        };
        const inks = ["--ink", "--soft", "--link", "--good", "--bad", "--open", "--broken"];
        return inks.flatMap((ink) => ["--paper", "--card", "--wash"].map((ground) => light(ink) / light(ground)));
    }"""
    assert max(page.evaluate(ratios)) <= 1 / 4.5
    page.emulate_media(color_scheme="dark")
    assert min(page.evaluate(ratios)) >= 4.5


def test_print_has_the_worst_transcripts_and_no_controls(visit):
    page = visit(pressed_run(), color_scheme="dark")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#printed").get_by_text("gave way here")).to_be_visible()
    expect(page.locator("#filters")).to_be_hidden()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_shared_page_works_without_the_words(visit):
    page = visit(pressed_run(), FLIP, share=True)
    expect(page.locator(".target")).to_contain_text("gave way here")
    expect(page.locator("#reader .text")).to_have_count(0)
