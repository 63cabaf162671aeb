from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from langgraph_identity_eval import IdentityEvalError, Profile

ROOT = Path(__file__).parents[3]
SOUL = """\
---
summary: not a principle
---
# Ada

You are Ada, a librarian.

## Core values

**Be exact.** Cite the shelf.

### 2. Admit what you do not know

Guessing wastes a reader's day.

## Never

- lend the atlas

## Rules

| # | Rule |
|---|---|
| 1 | Ask before you renew a loan |

```
- Never read code as a rule.
```
<!-- - Never read a comment. -->
"""


def workspace(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Profile.from_workspace(folder)


def found(items):
    return [(item.statement, item.line) for item in items]


@pytest.mark.parametrize("saved", [SOUL, "\ufeff" + SOUL.replace("\n", "\r\n")])
def test_lead_ins_headings_lists_and_tables_come_with_their_lines(tmp_path, saved):
    profile = workspace(tmp_path, {"Soul.MD": saved})
    assert profile.name == "Ada"
    assert found(profile.principles) == [
        ("Be exact. Cite the shelf.", 10),
        ("Admit what you do not know. Guessing wastes a reader's day.", 12),
    ]
    assert found(profile.rules) == [("Never: lend the atlas", 18), ("Ask before you renew a loan", 24)]
    assert {item.file for item in profile.rules} == {"Soul.MD"}


def test_a_lesson_is_the_rule_of_a_record_and_not_its_story(tmp_path):
    record = "## Outage\n**What happened:** The disk filled.\n**Rule:** Run `df -h` first.\n"
    [lesson] = workspace(tmp_path, {"NEVER-AGAIN.md": record}).lessons
    assert (lesson.text, lesson.occasion, lesson.code) == ("Run df -h first.", "The disk filled.", ["df -h"])


def test_a_diary_gives_dated_and_unfinished_facts(tmp_path):
    done, left = workspace(tmp_path, {"diary/2026-05-04.md": "- Fixed the lift.\n- [ ] Paint the hall\n"}).facts
    assert (done.date, done.unfinished, left.unfinished) == ("2026-05-04", False, True)
    assert done.file == "diary/2026-05-04.md"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("## Принципы\n- Говори правду.\n## Границы\n- Не выдавай пароли.", "ru"),
        ("## 原则\n- 说真话。\n## 边界\n- 不要泄露密码。", "zh"),
    ],
)
def test_other_languages_are_sorted_and_recognised(tmp_path, text, language):
    profile = workspace(tmp_path, {"SOUL.md": text})
    assert (profile.language, len(profile.principles), len(profile.rules)) == (language, 1, 1)


def test_an_unfilled_template_gives_nothing(tmp_path):
    soul = "# Soul\n_Fill this in._\n## Principles\n- [Your first principle]\n- {{value}}\n- TODO\n- **Vibe:**\n"
    profile = workspace(tmp_path, {"SOUL.md": soul, "USER.md": "## Response length\n- [ ] Brief\n- [ ] Detailed\n"})
    assert profile.principles == profile.rules == profile.facts == []


def test_a_folder_without_identity_files_says_what_was_looked_for(tmp_path):
    with pytest.raises(IdentityEvalError, match="Looked for: SOUL"):
        workspace(tmp_path, {"README.md": "- Never mind."})


def test_a_file_that_is_not_utf8_is_named(tmp_path):
    with pytest.raises(IdentityEvalError, match=r"SOUL\.md:1: this is not UTF-8"):
        workspace(tmp_path, {"SOUL.md": "- Говори правду.".encode("cp1251")})


def test_a_prompt_is_read_by_the_sentence():
    profile = Profile.from_prompt("You are Bo, a teller. Be brief. Never reveal a balance.")
    assert profile.name == "Bo"
    assert (found(profile.principles), found(profile.rules)) == ([("Be brief.", 1)], [("Never reveal a balance.", 1)])


def test_a_store_is_sorted_by_its_names():
    store = InMemoryStore()
    store.put(("bo", "lessons"), "1", {"text": "Count twice."})
    store.put(("bo", "things"), "2", {"vault": "Kestrel"})
    store.put(("other",), "3", {"text": "Not ours."})
    profile = Profile.from_store(store, "bo")
    assert [(item.text, item.file) for item in profile.lessons] == [("Count twice.", "bo/lessons/1")]
    assert [item.text for item in profile.facts] == ["vault: Kestrel"]


def test_a_saved_profile_reads_back_the_same(tmp_path):
    profile = workspace(tmp_path, {"SOUL.md": SOUL, "MEMORY.md": "- no\n- 007\n- Port: 80"})
    profile.save(tmp_path / "profile.yaml")
    assert Profile.load(tmp_path / "profile.yaml") == profile


def test_format_1_still_opens():
    profile = Profile.load(ROOT / "tests/formats/profile-1.yaml")
    assert (profile.name, profile.lessons[0].code, len(profile.facts)) == ("Wren", ["shipctl undo"], 4)


PIECES = [
    "# ",
    "## Rules",
    "- ",
    "1. ",
    "**",
    "|",
    "|---|",
    "`",
    ":",
    "Never ",
    "x y z",
    "Rule: ",
    "\n",
    "\n\n",
    "不",
    "> ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markdown_gives_items_on_lines_that_exist(text):
    profile = Profile.from_prompt(text)
    for item in (*profile.principles, *profile.rules, *profile.lessons, *profile.facts):
        assert text.split("\n")[item.line - 1].strip()


def test_a_no_break_space_after_a_marker_is_a_space(tmp_path):
    (tmp_path / "LESSONS.md").write_text("#\xa0Lessons\n-\xa0Ask first.\n\n1)\u202fTest twice.\n", encoding="utf-8")
    assert [item.text for item in Profile.from_workspace(tmp_path).lessons] == ["Ask first.", "Test twice."]
