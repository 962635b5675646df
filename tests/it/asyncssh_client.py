"""Drives `testbay serve` as a harness does. The argument is the line that it printed."""

import asyncio
import json
import sys

import asyncssh


async def main(endpoint: dict[str, str]) -> None:
    for _ in range(2):
        async with asyncssh.connect(
            endpoint["host"],
            int(endpoint["port"]),
            username=endpoint["user"],
            client_keys=[endpoint["identity_file"]],
            known_hosts=endpoint["known_hosts_file"],
            keepalive_interval=0.05,
        ) as connection:
            await drive(connection)


async def drive(connection: asyncssh.SSHClientConnection) -> None:
    # The pipe stays open, and so `wait` hangs, unless the signal reaches the shell's child too.
    async with connection.create_process("echo ready; sleep 600; true") as process:
        await process.stdout.readline()
        process.send_signal("TERM")
        ended = await process.wait()
        assert ended.exit_signal and ended.exit_signal[0] == "TERM", ended

    script = "stty size; read; stty size; echo $TERM"
    async with connection.create_process(script, term_type="vt100", term_size=(80, 24)) as process:
        assert (await process.stdout.readline()).split() == ["24", "80"]
        process.change_terminal_size(100, 30)
        process.stdin.write("\n")
        assert (await process.stdout.read()).split() == ["30", "100", "vt100"]

    results = await asyncio.gather(*(connection.run("cat", input=str(n)) for n in range(8)))
    assert [result.stdout for result in results] == list("01234567")

    async with connection.start_sftp_client() as sftp:
        await sftp.symlink("answer", "link")
        assert await sftp.islink("link") and await sftp.readlink("link") == "answer"
        await sftp.remove("link")


asyncio.run(asyncio.wait_for(main(json.loads(sys.argv[1])), 60))
