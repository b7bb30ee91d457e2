"""The commands that sessions run in their workspaces. Each describes the files before and after its work."""

import re
import subprocess

DESCRIBE = (
    "{ find . -mindepth 1 -printf '%p %y %m %l\\n'; find . -type f -printf '%p %T@\\n' -exec sha256sum {} +; }"
    " | LC_ALL=C sort | sha256sum | cut -c-64"
)
"""A digest of the names, kinds, modes, links, times and contents, by programs that owe nothing to Sojourn."""
CHANGES = (
    "head -c 300000 /dev/urandom > blob-$RANDOM",
    "head -c 6000000 /dev/urandom > large",
    "d=tree/$RANDOM; mkdir -p $d/empty; for n in $(seq 40); do echo $RANDOM > $d/$n; done",
    "mv tree tree-$RANDOM; rm -f blob-*",
    "ln -sfn $RANDOM link; chmod 600 log",
    "touch -r seed old; tr 0-9 1-90 < seed > new; cat new > seed; touch -r old seed; rm old new",
)


def commands(rng):
    """None gives the same files twice, so a lost attempt that left a trace would show."""
    while True:
        first, second = rng.sample(CHANGES, 2)
        work = f"echo $RANDOM >> log; {first}; sleep 1; {second}"
        yield f"{DESCRIBE}; {{ {work}; }} 2>/dev/null; export COUNT=$((COUNT + 1)); echo $COUNT; {DESCRIBE}"


def outputs_in(text):
    """Of each command that ran: the digest before, how many commands the shell has counted, and the digest after."""
    return tuple(re.findall(r"([0-9a-f]{64})\n(\d+)\n([0-9a-f]{64})", text))


def describe(folder):
    return subprocess.check_output(["bash", "-c", DESCRIBE], cwd=folder, text=True).strip()
