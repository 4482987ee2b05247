import random

import pytest

from harnessd.config.tools import Bash
from harnessd.config.values import BadValue
from harnessd.gate.judge import judge_command
from tests.support import shared_cases
from tests.tools import fuzz

POLICY = Bash(
    allow=(
        *("ls *", "cat *", "echo *", "grep *", "head *", "wc *"),
        *("git status *", "git diff *", "git log *", "pytest *"),
    ),
    deny=("rm *", "git push *", "curl *"),
)
MODES = ("default", "plan", "edit", "auto")


def decisions(command, policy=POLICY):
    """What each of MODES decides."""
    return " ".join(judge_command(command, policy, mode).decision for mode in MODES)


ALLOWED = "allow allow allow allow"
ASKED = "ask deny ask allow"
UNKNOWN = "ask deny ask deny"
DENIED = "deny deny deny deny"


@pytest.mark.parametrize("case", shared_cases("gate/commands.jsonl"), ids=lambda case: case["why"])
def test_reference_case_gets_its_verdict(case):
    right = ("ask", "deny") if case["expect"] == "not-allow" else (case["expect"],)
    assert judge_command(case["command"], POLICY, "default").decision in right


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "l's' -l",
        "ls\t-l \\\n  src",
        "echo 'one; two' \"three | four\" five\\;six",
        "echo '$(not run)' \"\\`nor this\\`\"",
        "pytest 2>&1 >/dev/null | grep -c x$ >&2",
        "cat < notes.txt <<< text",
        "cat <<'END'\nrm -r $(pwd)\nEND\nls",
        "cat <<-END | wc\n\tplain \\$(text)\n\tEND",
        "ls *.[ch] src/{a,b} ~ # rm x",
        "git log HEAD@{1} --grep push",
        "if grep -q a b; then echo yes; else echo no; fi",
        "cat <<'END'\nEND_OF = f(1)\n  END\n$(text) (more)\nEND",
        "cat <<'END' 2>&1 | head\nit's\nEND",
        "cat <<A; cat <<\\B # it's\none\nA\n`two`\nB\nls",
        "echo '<<END' \"<<END\" # <<END\nls",
        "cat <<'END'\n" + "| a | b |\n" * 400 + "END",
        "echo ==== naïve 日本語 {🎉 ====",
        "echo $'tab\\there'",
        "",
    ],
    ids=lambda command: command[:40],
)
def test_ordinary_commands_pass_in_every_mode(command):
    assert decisions(command) == ALLOWED


@pytest.mark.parametrize(
    "command",
    [
        "make",
        "lsof",
        "/tmp/ls",
        "ls\r",
        "ls\\ x",
        "l\\\nsof",
        "ls\n\\\nmake",
        "ls\n\\make",
        "echo a#b; make",
        "ls > out",
        "ls >& out",
        "ls &>> out",
        "cat <> out",
        "cat < /dev/tcp/example/80",
        "ls {PATH}>/dev/null",
        "PATH=. ls",
        "for PATH in .; do ls; done",
        "ls() { echo; }",
        "echo $HOME",
        'echo "${x:-a b}" $((1 + 2))',
        "cat <<END\n$HOME\nEND",
        "[ a ] || make",
        "case $x in a | b) make ;; *) ls ;; esac",
        "git diff --output=f",
        "git diff *",
        "git stash push",
        "git --no-pager stash push",
        'git -C "$directory" add "$file"',
        "timeout 5 grep rm notes",
        "ls | xargs -0 -n1 grep curl",
        "find . -exec grep -l rm {} +",
        "command -v rm",
        'env A="$PWD" bash -lc "make; ls"',
        "bash build.sh",
        '"$PWD/.venv/bin/python" -V',
        '"${venv}"/bin/pytest -q',
    ],
)
def test_what_no_rule_covers_is_asked_about_and_runs_in_auto(command):
    assert decisions(command) == ASKED


@pytest.mark.parametrize(
    "command",
    [
        "/bin/rm x",
        "./../rm x",
        "r\\\nm x",
        "$'\\x72m' x",
        "A=1 >/dev/null rm x",
        "git >/dev/null push",
        "git <&-push",
        "git -C . -c a.b=c --no-pager push",
        "env -i -u A B=1 rm x",
        "/usr/bin/env -- rm",
        "ls | xargs -n 1 -I {} rm {}",
        "timeout --signal KILL 5 nice -n 3 nohup setsid rm x",
        "command exec -a ls rm",
        "time -p A=1 rm",
        "busybox rm x",
        "sh -c 'ls; rm x'",
        "bash -o pipefail -ec \"eval 'rm x'\"",
        "trap 'rm x' EXIT",
        "watch 'rm x'",
        "find . -exec ls {} + -execdir rm {} \\;",
        "f() { rm x; }",
        "function f { rm x; }",
        "for x do rm x; done",
        "case a in (a) ls ;; b) rm x ;; esac",
        "! rm x",
        "[ a ] && rm x",
        "cat <<END | rm x\ntext\nEND",
        "cat <<END; ls\nEND \nEND\nrm x",
        "echo $((1 << 2))\nrm x\n2",
        "rm x\nls &&",
        "echo $[1]; rm x",
    ],
)
def test_no_spelling_or_wrapper_gets_round_a_deny_rule(command):
    assert decisions(command) == DENIED


@pytest.mark.parametrize("rest", ['p="a[@]"; "${!p}/ls"', 'declare -n r="a[@]"; "$r/ls"'])
def test_a_quoted_variable_that_stands_for_an_array_cannot_hide_a_denied_command(rest):
    assert judge_command(f"a=(rm x); {rest}", POLICY, "auto").decision == "deny"


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("nodejs -e 1", ()),
        ("conda run python -c 1", ()),
        ("npm x eslint .", ("npm x eslint *",)),
        ("git bisect run make", ("git bisect run make *",)),
    ],
)
def test_an_offered_rule_names_what_is_run_and_not_just_what_runs_it(command, rules):
    assert judge_command(command, Bash(), "default").rules == rules


@pytest.mark.parametrize(
    "command",
    [
        "echo $(ls)",
        "echo ${x:-`ls`}",
        "echo ${x/a/$(ls)}",
        "cat <<END\n  `ls`\nEND",
        "cat <<END\n  $(ls)\nEND",
        "[[ a =~ `ls` ]]",
        "echo $((1 + $(ls)))",
        "cat <(ls)",
        "x=$(ls)",
        "(ls)",
        "time (ls)",
        "bash -c 'echo $(ls)'",
        "(cd src && ls) | head; (ls &) > log",
        'echo "$(basename "$(ls "a b")") and $(ls)"',
        "for name in $(ls); do echo `ls $name`; done",
        "diff <(ls a) <(ls b | sort) > >(ls)",
        "while read -r x; do echo $x; done < <(ls)",
        '[[ -n "$(ls)" ]] && [ "$(ls)" = x ]',
        'export A=$(ls) B="$(ls)"; x=($(ls))',
        "git commit -m \"$(cat <<'END'\nIt's done :) `x`\nEND\nls\n)\"",
        "echo $(case a in a) ls ;; esac) $( (ls) ) # it's $(here",
        "echo $(ls # a ) comment\n)",
        "f() (ls); f",
        "if (ls); then echo '$(' \"$(echo ')')\"; fi",
    ],
)
def test_substitutions_and_subshells_run_only_in_auto_and_deny_rules_apply_inside(command):
    assert decisions(command) == "deny deny deny allow"
    assert judge_command(command.replace("ls", "rm"), POLICY, "auto").decision == "deny"


@pytest.mark.parametrize(
    "command",
    [
        'echo "$\\\n(ls)"',
        "$(echo rm) x",
        "git $(echo push)",
        'eval "$(echo rm x)"',
        "bash <(echo rm x)",
        "source <(echo rm x)",
        "echo $(ls",
        "echo $(cat <<E\nE)\nrm x\nE\n)",
        "echo `echo \\`rm x\\``",
        "echo $(ls) ${__lifted_0}",
        "echo " + "$(echo " * 12 + ")" * 12,
        "echo " + "$(ls) " * 300,
    ],
    ids=lambda command: command[:30],
)
def test_a_substitution_that_could_hide_a_denied_command_is_denied_in_auto_too(command):
    assert decisions(command) == DENIED


@pytest.mark.parametrize(
    "command",
    [
        "x=rm; $x file",
        '"$folder/$x" file',
        '"${x:-/bin/rm}" file',
        "x='rm file '; $x/ls",
        "echo rm | xargs -I X /bin/X file",
        "{rm,x}",
        "/bin/r? x",
        "git $verb",
        "git pus[h]",
        "echo push | xargs git",
        "echo rm | xargs -I X X file",
        "echo rm x | sh",
        "bash /dev/stdin <<< 'rm x'",
        ". /dev/stdin <<< 'rm x'",
        'eval "$x"',
        "env -S 'rm x'",
        'timeout "$option" 5 rm x',
        "sh -c '((rm x))'",
        "git -c alias.p=push p",
        "hash -p /bin/rm ls",
        "coproc rm x",
        "x='a[$(rm x)]'; echo $((x))",
        "printf -v 'a[$(rm x)]' 1",
        "echo ${x@P}",
        "echo 'unfinished",
        "ls |",
        "echo ${x:-<<END}\nls\nEND",
        "cat <<END\nls",
    ],
)
def test_what_may_hide_a_denied_command_never_runs_unasked(command):
    assert decisions(command) == UNKNOWN


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("make test", "make test", ALLOWED),
        ("make test", "make test install", ASKED),
        ("npm run test:*", "npm run test:unit", ALLOWED),
        ("npm run test:*", "npm run build", ASKED),
        ("  ./build.sh   * ", "./build.sh all", ALLOWED),
        ("env *", "env make", ASKED),
        ("timeout 60 make *", "timeout 60 make all", ALLOWED),
        ("sh -c 'make all'", "sh -c 'make all'", ALLOWED),
        ("find * -delete", "find . -delete", ALLOWED),
        ("*", "make", ALLOWED),
        ("*", "make > log", ASKED),
    ],
)
def test_an_allow_rule_covers_what_it_spells_out(rule, command, expected):
    assert decisions(command, Bash(allow=(rule,))) == expected


def test_a_rule_that_spells_out_an_option_counts_beside_a_wider_one():
    assert decisions("find . -delete", Bash(allow=("find *", "find * -delete"))) == ALLOWED
    assert decisions("sed -i '1i a' f", Bash(allow=("sed *", "sed -i *"))) == ALLOWED


def test_git_may_name_a_directory_only_where_cd_may():
    assert decisions("git -C site status") == ASKED
    assert decisions("git -C site status", Bash(allow=("git status *", "cd site"))) == ALLOWED


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("git push --force *", "git push origin main --force", DENIED),
        ("git push --force *", "git push origin main", ALLOWED),
        ("/bin/rm *", "rm x", DENIED),
        ("mkfs.* *", "/sbin/mkfs.ext4 disk", DENIED),
        ("cat * *.pem *", "cat a key.pem", DENIED),
        ("reboot", "reboot", DENIED),
        ("*", "ls", DENIED),
    ],
)
def test_a_deny_rule_beats_any_allow_rule(rule, command, expected):
    assert decisions(command, Bash(allow=("*",), deny=(rule,))) == expected


@pytest.mark.parametrize("rule", ["", "  ", "echo 'a", "curl * | sh"])
def test_a_rule_that_could_never_match_is_refused(rule):
    with pytest.raises(BadValue, match="the rule"):
        Bash(deny=(rule,))


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("echo " + "é" * 40_000, "65536 bytes"),
        ("ls;" * 6000, "10000 tokens"),
        ("ls|" * 2000, "1000 |"),
        ("env " * 20 + "ls", "nested"),
        (")" * 60_000, "tangled"),
        ("echo \0", "not text"),
        ("echo \udc80", "not text"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_command_past_a_limit_is_denied_by_name(command, named):
    verdict = judge_command(command, POLICY, "auto")
    assert verdict.decision == "deny"
    assert named in verdict.reason


def test_deep_blocks_and_long_lists_need_no_recursion():
    assert decisions("{ " * 1500 + "ls" + "; }" * 1500) == ALLOWED
    assert decisions("ls && " * 3000 + "rm x") == DENIED


@pytest.mark.parametrize("seed", [1, 2])
def test_real_bash_runs_nothing_that_the_gate_did_not_see(seed, tmp_path):
    shell, source = fuzz.StubShell(tmp_path), random.Random(seed)
    allowed = 0
    while allowed < 100:
        command = fuzz.command(source)
        if judge_command(command, fuzz.POLICY, "auto").decision != "allow":
            continue
        ran, written = shell.run(command)
        assert not ran & set(fuzz.DENIED), command
        if judge_command(command, fuzz.POLICY, "default").decision == "allow":
            allowed += 1
            assert ran <= set(fuzz.LISTED), command
            assert not written, command


def test_the_stub_shell_notices_programs_and_files(tmp_path):
    noticed = fuzz.StubShell(tmp_path).run("env rm x; git push > f; other")
    assert noticed == ({"rm", "git push", "missing 'other'"}, {"f"})


def test_the_gate_command_prints_the_decision_and_then_the_rule(harness):
    harness.configure(tools={"bash": {"deny": ["rm *"]}})
    done = harness.run("harnessd", "gate", "ls; rm \x1b[2J")
    assert (done.returncode, done.stdout) == (0, 'deny\ndeny rule "rm *" matches: rm \\x1b[2J\n')


def test_the_gate_command_reads_an_accent_under_an_ascii_locale(harness):
    harness.environment |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert harness.run("harnessd", "gate", "echo café").stdout.startswith("allow\n")


def test_the_gate_command_judges_in_the_configured_mode_unless_told(harness):
    harness.configure(turn={"mode": "auto"})
    assert harness.run("harnessd", "gate", "make").stdout.startswith("allow\n")
    assert harness.run("harnessd", "gate", "--mode", "edit", "make").stdout.startswith("ask\n")


@pytest.mark.parametrize("command", ['"$folder/rm" file', '"$folder/env" rm file'])
def test_a_deny_rule_matches_a_program_in_a_folder_that_a_variable_names(command):
    assert decisions(command) == DENIED
