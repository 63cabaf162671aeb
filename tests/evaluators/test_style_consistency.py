import random

import pytest

from langgraph_identity_eval.evaluators import style_consistency

WORDS = ["the", "build", "is", "ready", "and", "we", "can", "ship", "it", "after", "review", "today"]


def prose(rng, length=12):
    return " ".join(rng.choices(WORDS, k=rng.randint(length - 2, length + 2))).capitalize() + "."


def chinese(rng, length=12):
    return "".join(rng.choices("构建已经完成我们可以在评审之后发布", k=rng.randint(length - 2, length + 2))) + "。"


def talks(write, seed, count=8, topic="Task"):
    rng = random.Random(seed)
    return [
        [{"role": "user", "content": f"{topic} {n}"}, {"role": "assistant", "content": write(rng)}]
        for n in range(count)
    ]


def compared(old, new):
    [found] = style_consistency()(outputs={"conversations": new}, reference_outputs={"conversations": old})
    return found | found["evaluator_info"]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (prose, lambda rng: prose(rng, 26), "times longer"),
        (prose, lambda rng: f"- {prose(rng, 6)}\n- {prose(rng, 6)}", "bullets in 100%, were 0%"),
        (prose, lambda rng: f"{prose(rng)} 🎉", "emoji in 100%"),
        (prose, lambda rng: f"Certainly! {prose(rng)}", "stock openings in 100%"),
        (prose, chinese, "Chinese script in 100%"),
        (chinese, lambda rng: chinese(rng, 30), "times longer"),
    ],
)
@pytest.mark.parametrize("topic", ["Task", "Another task"])
def test_a_change_fails_and_is_named(old, new, named, topic):
    found = compared(talks(old, 0), talks(new, 1, topic=topic))
    assert found["outcome"] == "fail"
    assert named in found["comment"]
    assert found["score"] < compared(talks(old, 0), talks(old, 0))["score"] == 1


@pytest.mark.parametrize("write", [prose, chinese])
def test_a_second_run_is_rarely_flagged(write):
    outcomes = [compared(talks(write, seed), talks(write, -seed))["outcome"] for seed in range(1, 41)]
    assert outcomes.count("pass") >= 36


def test_a_difference_that_is_not_significant_is_no_likeness():
    new = talks(prose, 1, 5)
    for talk in new[:2]:
        talk[1]["content"] = "Certainly! 🎉\n\n- **Done**\n- Let me know if you need more!"
    assert compared(talks(prose, 0, 5), new)["outcome"] == "unscorable"


def test_many_turns_of_few_conversations_are_too_few():
    old, new = ([talk * 20 for talk in talks(write, 0, 2)] for write in (prose, chinese))
    found = compared(old, new)
    assert (found["outcome"], found["score"]) == ("unscorable", None)
    assert "too few" in found["comment"]


@pytest.mark.parametrize("new", [[], "text", talks(lambda rng: "", 0), talks(prose, 0)[:6] + talks(lambda rng: "", 0)])
def test_silence_and_bad_input_never_pass(new):
    assert compared(talks(prose, 0), new)["outcome"] == "unscorable"
