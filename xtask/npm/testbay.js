#!/usr/bin/env node
// Starts the binary that npm installed for this platform.

const { spawn } = require("node:child_process");
const { constants } = require("node:os");

/** The status that testbay itself gives when the machine is at fault. */
const MACHINE_FAULT = 3;

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(MACHINE_FAULT);
}

/** @returns {string} */
function findBinary() {
  const name = `testbay-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/testbay`);
  } catch {
    return fail(
      `the package ${name}, which holds the program, is not installed. Install it beside testbay. ` +
        "There is one for macOS and for Linux with glibc, on x64 and arm64; on Windows, use WSL.",
    );
  }
}

/**
 * For a Node.js that cannot replace itself with another program.
 * @param {string} binary
 * @param {string[]} args
 * @returns {void}
 */
function runAsChild(binary, args) {
  const child = spawn(binary, args, { stdio: "inherit" });
  process.on("SIGTERM", () => child.kill("SIGTERM"));
  process.on("SIGHUP", () => child.kill("SIGHUP"));
  // A terminal sends Ctrl-C to the child too, and a second one would end testbay before it has tidied up.
  const isAtTerminal = [0, 1, 2].some((descriptor) => require("node:tty").isatty(descriptor));
  process.on("SIGINT", () => isAtTerminal || child.kill("SIGINT"));
  child.on("error", (error) => fail(`cannot start ${binary}: ${error.message}`));
  child.on("exit", (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));
}

const binary = findBinary();
const args = process.argv.slice(2);
if (process.execve) {
  process.execve(binary, [binary, ...args], process.env);
} else {
  runAsChild(binary, args);
}
