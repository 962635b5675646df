//! One ssh session channel: its requests, and the streams of the command or the sftp server that it starts.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use russh::server::{Handle, Msg};
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::sftp::{self, SymlinkOrder};
use super::shell::{Control, ShellRequest, Started, TerminalRequest};

pub(super) const SFTP: &str = "sftp";
const STDERR: u32 = 1;
const BUFFER_BYTES: usize = 32 << 10;
/// A background job may hold a terminal open for ever, so after the command its output ends at this much silence.
const TERMINAL_LINGER: Duration = Duration::from_millis(50);
const SIGNALS: [(Signal, &str); 15] = [
    (Signal::ABORT, "ABRT"),
    (Signal::ALARM, "ALRM"),
    (Signal::CONT, "CONT"),
    (Signal::FPE, "FPE"),
    (Signal::HUP, "HUP"),
    (Signal::ILL, "ILL"),
    (Signal::INT, "INT"),
    (Signal::KILL, "KILL"),
    (Signal::PIPE, "PIPE"),
    (Signal::QUIT, "QUIT"),
    (Signal::SEGV, "SEGV"),
    (Signal::STOP, "STOP"),
    (Signal::TERM, "TERM"),
    (Signal::USR1, "USR1"),
    (Signal::USR2, "USR2"),
];

type Output = ChannelWriteHalf<Msg>;

pub(super) async fn serve(channel: Channel<Msg>, session: Handle, symlink_order: SymlinkOrder) {
    let (mut requests, output) = channel.split();
    let mut request = ShellRequest::default();
    let ending = loop {
        match requests.wait().await {
            None | Some(ChannelMsg::Close) => return,
            Some(ChannelMsg::RequestPty {
                term, col_width, row_height, terminal_modes, ..
            }) => {
                request.terminal = Some(TerminalRequest {
                    name: term,
                    size: (col_width, row_height),
                    modes: terminal_modes,
                });
            }
            Some(ChannelMsg::SetEnv { variable_name, variable_value, .. }) => {
                request.variables.push((variable_name, variable_value))
            }
            Some(ChannelMsg::RequestShell { .. }) => {
                break run_shell(request, requests, &output).await;
            }
            Some(ChannelMsg::Exec { command, .. }) => {
                request.script = Some(command);
                break run_shell(request, requests, &output).await;
            }
            Some(ChannelMsg::RequestSubsystem { name, .. }) if name == SFTP => {
                let (ours, theirs) = tokio::io::duplex(8 * BUFFER_BYTES);
                russh_sftp::server::run(theirs, sftp::Files::new(symlink_order)).await;
                let (replies, input) = tokio::io::split(ours);
                tokio::spawn(forward_requests(requests, input, None));
                copy_out(replies, &output, None, std::future::pending()).await;
                break Ok(ExitStatus::default());
            }
            Some(_) => {}
        }
    };
    // The client may have gone, and there is nobody to tell then.
    let _ = report(ending, &output, &session).await;
}

async fn run_shell(
    request: ShellRequest,
    requests: ChannelReadHalf,
    output: &Output,
) -> io::Result<ExitStatus> {
    let Started { mut child, control, input, stdout, stderr } = request.start()?;
    let control = Arc::new(control);
    tokio::spawn(forward_requests(requests, input, Some(Arc::clone(&control))));
    let Some(stderr) = stderr else {
        copy_out(stdout, output, None, async { drop(child.wait().await) }).await;
        return child.wait().await;
    };
    // As with OpenSSH, the channel stays open for as long as anything holds the pipes.
    let (ending, (), ()) = tokio::join!(
        child.wait(),
        copy_out(stdout, output, None, std::future::pending()),
        copy_out(stderr, output, Some(STDERR), std::future::pending()),
    );
    ending
}

/// Passes on input, signals and resizes until the channel closes.
async fn forward_requests(
    mut requests: ChannelReadHalf,
    mut input: impl AsyncWrite + Send + Unpin + 'static,
    control: Option<Arc<Control>>,
) {
    // The queue has no bound, because russh stalls the whole connection, output too, while a channel is not
    // read. It counts towards the attempt's memory limit.
    let (queue, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
    tokio::spawn(async move {
        while let Some(data) = queued.recv().await {
            input.write_all(&data).await?;
        }
        input.shutdown().await
    });
    let mut queue = Some(queue);
    while let Some(request) = requests.wait().await {
        match (request, &control) {
            (ChannelMsg::Data { data }, _) => {
                drop(queue.as_ref().map(|queue| queue.send(data.into())))
            }
            (ChannelMsg::Eof, _) => queue = None,
            (ChannelMsg::Close, _) => break,
            (ChannelMsg::Signal { signal }, Some(control)) => {
                // russh's own name for a signal is private, but its variants are spelt as in the protocol.
                let name =
                    if let Sig::Custom(name) = signal { name } else { format!("{signal:?}") };
                SIGNALS
                    .iter()
                    .filter(|known| known.1 == name)
                    .for_each(|known| control.signal(known.0));
            }
            (ChannelMsg::WindowChange { col_width, row_height, .. }, Some(control)) => {
                control.resize((col_width, row_height))
            }
            _ => {}
        }
    }
    control.inspect(|control| control.hang_up());
}

/// Copies until the source ends, or falls silent after `exited`.
async fn copy_out(
    mut source: impl AsyncRead + Unpin,
    output: &Output,
    stream: Option<u32>,
    exited: impl Future<Output = ()>,
) {
    let (mut exited, mut has_exited) = (std::pin::pin!(exited), false);
    let (mut writer, mut buffer) =
        (std::pin::pin!(output.make_writer_ext(stream)), vec![0; BUFFER_BYTES]);
    loop {
        let length = tokio::select! {
            biased;
            () = &mut exited, if !has_exited => { has_exited = true; continue }
            read = source.read(&mut buffer) => read.unwrap_or(0),
            () = tokio::time::sleep(TERMINAL_LINGER), if has_exited => 0,
        };
        if length == 0 || writer.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}

async fn report(
    ending: io::Result<ExitStatus>,
    output: &Output,
    session: &Handle,
) -> Result<(), russh::Error> {
    match ending {
        Ok(status) => {
            match SIGNALS.iter().find(|known| Some(known.0.as_raw()) == status.signal()) {
                Some((_, name)) => {
                    let (id, signal) = (output.id(), Sig::Custom((*name).to_owned()));
                    let (dumped, none) = (status.core_dumped(), String::new);
                    let _ = session.exit_signal_request(id, signal, dumped, none(), none()).await;
                }
                None => {
                    let code = status.code().or(status.signal().map(|signal| 128 + signal));
                    output.exit_status(code.unwrap_or(255).unsigned_abs()).await?;
                }
            }
        }
        Err(error) => {
            output
                .extended_data_bytes(STDERR, format!("testbay: cannot start a shell: {error}\n"))
                .await?;
            output.exit_status(126).await?;
        }
    }
    output.eof().await?;
    output.close().await
}
