"""`ambitgate run` against bubblewrap, nono and npm's sandbox-runtime, and against no sandbox.

Every run of ours issues a lease and keeps its evidence. The policy has the default denies, such as
`**/.env`, unless a column says otherwise. Name parts on the command line to run only those.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ambitgate, medians, peer, report, report_times, seconds
from sandbox_work import everyday_work
from sandboxes import WHOLE_WORKSPACE, Bench, fill

HEADERS = ["ctype", "errno", "math", "pthread", "signal", "stdio", "stdlib", "string", "unistd"]
FUNCTION = """
double step_{n}(const char *text, int rounds) {{
    double sum = {n};
    for (int round = 0; round < rounds; round++)
        for (const char *next = text; *next; next++)
            sum += isdigit(*next) ? sqrt(sum + *next) : strlen(next) % ({n} + 3);
    if (sum < 0) fprintf(stderr, "%s: %s\\n", text, strerror(errno));
    return sum;
}}
"""
INTERRUPTED = """
import os, signal
failed = calls = signals = 0
def count(*_):
    global signals
    signals += 1
signal.signal(signal.SIGALRM, count)
signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
for call in [os.mkdir, os.rmdir] * 25_000:
    while True:
        calls += 1
        try:
            call("a")
            break
        except InterruptedError:
            failed += 1
signal.setitimer(signal.ITIMER_REAL, 0)
print(failed, calls, signals)
"""


def start_up(bench: Bench) -> None:
    workspace = bench.folder("small")
    ours = bench.confined(workspace, [], "true")
    bare = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    bubblewrap = bench.command(workspace, peer("bubblewrap") / "bin/bwrap", *bare, "true")
    took = medians({"ours": ours, "bubblewrap": bubblewrap}, 200)
    what = "Start-up of `true`, times bare bubblewrap's"
    report_times(what, took["ours"], "bubblewrap", took["bubblewrap"], at_most=2)
    against_sandbox_runtime(bench, workspace, "Start-up of `true`", at_least=30)


def large_workspace(bench: Bench) -> None:
    workspace = bench.folder("large")
    fill(workspace, 100_000, "")
    (workspace / "src/42/7/.env").write_text("KEY=value\n")
    os.sync()
    against_sandbox_runtime(bench, workspace, "Start-up among 100,000 files", at_least=3)
    shutil.rmtree(workspace)


def against_sandbox_runtime(bench: Bench, workspace: Path, what: str, at_least: float) -> None:
    rivals = {
        "ours": bench.confined(workspace, [], "true"),
        "srt": bench.sandbox_runtime(workspace),
    }
    took = medians(rivals, 11)
    report(
        f"{what}, times faster than sandbox-runtime",
        seconds(took["ours"]),
        seconds(took["srt"]),
        took["srt"] / took["ours"],
        at_least=at_least,
    )


def compile_c(bench: Bench) -> None:
    workspace = bench.folder("compile")
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS)
    for unit in range(8):
        functions = (FUNCTION.format(n=unit * 100 + number) for number in range(30))
        (workspace / f"unit{unit}.c").write_text(includes + "".join(functions))
    script = ["sh", "-ec", "cc -O2 -fPIC -c *.c; cc -shared -o all.so *.o"]
    confined = bench.confined(workspace, ["sh", "cc", "as", "ld"], *script)
    took = medians({"confined": confined, "plain": bench.command(workspace, *script)}, 11)
    what = "A C compile of 8 files, times unconfined"
    report_times(what, took["confined"], "unconfined", took["plain"], at_most=1.05)


def interruptions(bench: Bench) -> None:
    """A signal fails a trapped call that is not yet received. Outside, it would not."""
    line = [str(ambitgate()), "run", *WHOLE_WORKSPACE, "--", "python3", "-c", INTERRUPTED]
    env = bench.env | {"PATH": f"{Path(sys.base_prefix, 'bin')}:{bench.env['PATH']}"}
    ran = subprocess.run(
        line, cwd=bench.folder("timer"), env=env, check=True, stdout=subprocess.PIPE
    )
    failed, calls, signals = map(int, ran.stdout.split())
    what = "`mkdir` and `rmdir` under a 1 ms timer, percent that fail with EINTR"
    report(what, f"{failed} of {calls:,}", f"{signals:,} signals", 100 * failed / calls)


def revocation(bench: Bench) -> None:
    """From starting `lease revoke` until the run has ended, at every phase of its polling."""
    workspace = bench.folder("revoked")
    delays = []
    for attempt in range(10):
        line = [str(ambitgate()), "run", "--", "sh", "-c", "echo $AMBITGATE_LEASE; read line"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            line, cwd=workspace, env=bench.env, text=True, stdin=pipe, stdout=pipe, stderr=pipe
        ) as run:
            assert run.stdout
            lease = run.stdout.readline().strip()
            time.sleep(attempt * 0.023)
            start = time.perf_counter()
            revoke = [str(ambitgate()), "lease", "revoke", lease, "--reason", "bench"]
            subprocess.run(revoke, env=bench.env, check=True, stdout=subprocess.DEVNULL)
            run.wait()
            delays.append(time.perf_counter() - start)
    typical = f"{seconds(max(delays))} at worst, {seconds(statistics.median(delays))} typically"
    report(
        "From a revocation to the end of its run, in seconds", typical, "", max(delays), at_most=1
    )


def main() -> None:
    parts = [start_up, large_workspace, compile_c, interruptions, revocation, everyday_work]
    named = [part for part in parts if part.__name__ in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as root:
        bench = Bench(Path(root).resolve())
        for part in named or parts:
            part(bench)


if __name__ == "__main__":
    main()
