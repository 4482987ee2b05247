"""Commands that come at an awkward moment."""

QUESTION = {"calls": [{"name": "ask_user", "arguments": {"question": "Shall I?"}}]}
WRITE = {"bash": "echo ran >> log"}


def test_a_mode_command_that_answers_a_question_binds_the_turn_that_asked(start):
    stage = start(on=[{"reply": [QUESTION, WRITE, "Finished."]}])
    phone = stage.telegram
    phone.send("/auto tidy up")
    phone.expect("Shall I?")
    phone.send("/plan not yet")
    phone.expect_shown("Finished.", exact=True)
    assert not (stage.work / "site" / "log").exists()


def test_a_task_can_write_again_after_plan_mode_but_its_review_never(start):
    stage = start(
        on=[
            {"match": "Implement this", "reply": [QUESTION, WRITE, "Built it."]},
            {"match": "Review the work", "reply": [QUESTION, WRITE, "VERDICT: PASS"]},
            {"reply": ["VERDICT: PASS"]},
        ]
    )
    phone = stage.telegram
    phone.send("/task build a shed")
    for phase in ("implement", "review"):
        phone.expect(f"Task 1 {phase}")
        phone.expect("❓ Shall I?\n(Type your answer.)", exact=True)
        for text in ("/plan", "/auto", "yes"):
            phone.send(text)
    phone.expect("Task 1 completed")
    assert (stage.work / "site" / "log").read_text() == "ran\n"

    for text in ("thanks", "bye"):
        phone.send(text)
    assert "build a shed" in stage.model.wait_for_request(match="thanks").prompt
    assert stage.model.wait_for_request(match="bye").prompt == "bye"


def test_a_plan_made_between_the_phases_of_a_task_can_be_approved(start):
    stage = start(
        on=[
            {"match": "Implement this", "reply": ["{{hold:a}}Built it."]},
            {"match": "Verify that", "reply": ["Trying it.\n{{hold:b}}VERDICT: PASS"]},
            {"match": "Review the work", "reply": ["VERDICT: PASS"]},
        ]
    )
    phone = stage.telegram
    for text in ("/task build a shed", "/plan paint it", "/session new"):
        phone.send(text)
    phone.expect("▸ #2")
    stage.model.release("a")
    stage.model.wait_for_hold("b", timeout=45)
    phone.tap("sess:sw:1")
    phone.expect_shown("Trying it. ▌")
    phone.tap("Approve")
    stage.model.release("b")
    phone.expect_shown("You said: The plan is approved")


def test_a_plan_is_not_carried_out_in_another_directory(start):
    phone = start(dirs=("a/site", "b/site", "shop")).telegram
    phone.send("/plan tidy up")
    phone.expect(buttons=["Approve"])
    phone.send("/dir site")
    phone.expect("Several directories have that name")
    phone.send("/dir shop")
    phone.expect_shown("No longer asked", buttons=[])


def test_arriving_after_a_turn_that_wrote_nothing_shows_the_reply_before_it(start):
    stage = start(on=[{"match": "slow", "reply": ["{{hold}}Never."]}])
    phone = stage.telegram
    for text in ("hello", "slow"):
        phone.send(text)
    stage.model.wait_for_request(match="slow")
    for text in ("/stop", "/session 1"):
        phone.send(text)
    phone.expect_shown("Stopped", count=2)
    phone.expect_shown("You said: hello", exact=True, count=2)
    for text in ("/clear", "slow", "/stop", "/session 1"):
        phone.send(text)
    phone.expect_shown("Stopped", count=4)
    phone.expect_shown("You said: hello", count=2)


def test_arriving_while_the_model_is_away_says_so(start):
    phone = start(on=[{"reply": [{"status": 429, "error": "busy", "retry_after": 3600}]}]).telegram
    phone.send("hello")
    phone.expect("will be tried again")
    phone.send("/session 1")
    phone.expect_shown("will be tried again", count=2, last=True)
