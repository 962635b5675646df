//! Letting a harness that brings its own tools work in an attempt's sandbox, over ssh.
//!
//! The ssh server runs inside the agent's sandbox, so commands and sftp are confined as an agent is, and they
//! share its `/tmp`, its loopback and its limits. This process listens on the machine's loopback, and relays
//! each connection's bytes. The sandbox never holds a socket of the machine's network, nor the client's key.

mod channel;
mod keys;
mod relay;
mod server;
mod sftp;
mod shell;

use std::fs::File;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::Serialize;
use testbay_base::error::Error;
use testbay_base::fs::Context;
use testbay_base::process::{Stream, Streams, Tail};
use testbay_base::progress::Monitor;
use testbay_runs::journal::Cause;
use testbay_sandbox::Job;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::{Prepared, TaskSet};

use crate::attempt::{AttemptError, describe_failure, last_lines};
use crate::environment::AttemptOptions;
use crate::run::open_attempt;

pub use server::run_inside;

const USER: &str = "testbay";

/// What an ssh client needs to log in.
#[derive(Debug, Clone, Serialize)]
pub struct Endpoint {
    /// A loopback address.
    pub host: IpAddr,
    /// A port that was free.
    pub port: u16,
    pub user: &'static str,
    /// The client's private key. It is removed when serving ends.
    pub identity_file: PathBuf,
    /// A `known_hosts` file with the server's key.
    pub known_hosts_file: PathBuf,
}

/// Serves an attempt until the monitor is cancelled. Everything that clients started has then ended.
///
/// The running program is started again in the sandbox with `inside_arguments`, and must then call
/// [`run_inside`]. `on_ready` is called once clients can connect.
pub fn serve(
    project: &Project,
    tasks: &TaskSet,
    attempt: &Prepared,
    options: &AttemptOptions,
    inside_arguments: &[&str],
    on_ready: &dyn Fn(&Endpoint),
    monitor: &Monitor,
) -> Result<(), Error> {
    let root = &attempt.attempt_root;
    open_attempt(project, tasks, attempt, options, monitor, |attempt| {
        attempt.set_up()?;
        let program = std::env::current_exe()
            .and_then(|path| path.canonicalize())
            .context("find the program to serve", root)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("listen for", root)?;
        let address = listener.local_addr().context("listen for", root)?;
        let keys = keys::Keys::generate(address)?;
        let endpoint = Endpoint {
            host: address.ip(),
            port: address.port(),
            user: USER,
            identity_file: keys.identity_file(),
            known_hosts_file: keys.known_hosts_file(),
        };
        let start_relay = || {
            let (mut control, inside) = UnixStream::pair()?;
            control.write_all(keys.for_server.as_flattened())?;
            relay::Relay::start(listener, control).map(|relay| (relay, inside))
        };
        let (_relay, control) = start_relay().context("listen for", root)?;

        let mut command = attempt.agent_command()?;
        command.limits.time = None;
        command.deny_read(&[keys.folder().to_owned()]);
        let mut job = Job::new([command.mount_read_only(&program, &program)]);
        job.command.extend(inside_arguments.iter().map(Into::into));
        let (mut is_ready, mut errors) = (false, Tail::default());
        let sink = &mut |stream, bytes: &[u8]| match stream {
            Stream::Out if !std::mem::replace(&mut is_ready, true) => on_ready(&endpoint),
            Stream::Out => {}
            Stream::Err => errors.add(bytes),
        };
        let ending =
            command.run(job, Streams::capture(Some(File::from(OwnedFd::from(control))), sink));
        if is_ready && monitor.check().is_err() {
            return Ok(());
        }
        let errors = String::from_utf8_lossy(&errors.0);
        let ending = ending.map_err(|error| error.with_output(&errors))?;
        let failure = describe_failure(ending).unwrap_or("ended".to_owned());
        let message = format!(
            "the sandbox of the ssh server {failure}; the attempt's files are kept, so serve or grade it again\n{}",
            last_lines(&errors)
        );
        Err(AttemptError::fault(Cause::Machine, message.trim_end()))
    })
}
