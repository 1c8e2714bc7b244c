"""Running a command in a process of its own. Keywords in capitals set its environment."""

import os
import subprocess


def execute(*command, stdin=b"", cwd=None, **environment):
    return subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=300,
    )


def output_of(*command, **options):
    done = execute(*command, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()
