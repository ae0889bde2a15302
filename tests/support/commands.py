import subprocess


def run(*command, **details):
    words = list(map(str, command))
    done = subprocess.run(words, check=False, capture_output=True, text=True, **details)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
