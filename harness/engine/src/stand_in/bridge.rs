//! The way from a stand-in's script to testbay. It is made of named pipes, which every sandbox lets through, and which
//! need nothing but a shell on the inside.
//!
//! For each call the script makes a folder, with its arguments and the pipes `in` and `out`, and writes the name of that
//! folder to the pipe `calls`.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use rustix::fs::{Mode, OFlags};
use serde_json::Value;
use testbay_base::fs::{Context, Dir, IoError};
use testbay_base::process::Stream;
use testbay_base::text::shell_word;
use testbay_runs::journal::CUT_SHORT;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::oneshot;

use super::answers::{Answer, Call};

const SCRIPT: &str = include_str!("call.sh");
const CALLS: &str = "calls";
const MAX_NAME_BYTES: u64 = 64;
const MAX_INPUT_BYTES: u64 = 4 << 20;
/// Each open call holds file descriptors.
const MAX_OPEN_CALLS: usize = 64;

pub(super) enum Message {
    Output(Stream, Vec<u8>),
    Call(Call, oneshot::Sender<Answer>),
}

/// Passes a call to the attempt's own thread. `None` means that the attempt is ending.
pub(super) async fn ask(messages: &SyncSender<Message>, call: Call) -> Option<Answer> {
    let (reply, answer) = oneshot::channel();
    messages.send(Message::Call(call, reply)).ok()?;
    answer.await.ok()
}

/// The text of a script that stands in for a `program` or a `server`. `folder` is the bridge's, as the script sees it.
pub(super) fn script(kind: &str, name: &str, folder: &str) -> String {
    let (first_line, rest) = SCRIPT.split_once('\n').unwrap_or_default();
    let code: String =
        rest.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect();
    format!(
        "{first_line}\nkind={kind} name={} bridge={}\n{code}",
        shell_word(name),
        shell_word(folder)
    )
}

pub(super) struct Bridge {
    /// The agent can write here, so nothing in it is trusted and no link is followed.
    pub folder: Dir,
    /// Each server's reply to `tools/list`.
    pub listings: Arc<BTreeMap<String, Vec<Value>>>,
}

impl Bridge {
    /// Makes the pipe for one command. The returned function takes its calls, until the sender of `ended` is dropped.
    pub fn listener(
        &self,
        messages: SyncSender<Message>,
        ended: oneshot::Receiver<()>,
    ) -> io::Result<impl FnOnce() + Send> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.make_pipe().map_err(io::Error::other)?;
        let pipe = runtime.block_on(async {
            Receiver::from_owned_fd(open_pipe(&self.folder, CALLS, OFlags::RDWR)?)
        })?;
        let accept = async move {
            let (mut names, mut open) = (BufReader::new(pipe), tokio::task::JoinSet::new());
            loop {
                let mut name = Vec::new();
                if (&mut names).take(MAX_NAME_BYTES).read_until(b'\n', &mut name).await.is_err() {
                    return;
                }
                while open.try_join_next().is_some() {}
                if open.len() >= MAX_OPEN_CALLS {
                    open.join_next().await;
                }
                let name = String::from_utf8_lossy(name.trim_ascii());
                if name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
                    && let Ok(folder) = self.folder.child(&*name)
                {
                    open.spawn(take_call(folder, messages.clone(), Arc::clone(&self.listings)));
                }
            }
        };
        Ok(move || {
            runtime.block_on(async {
                tokio::select! { () = accept => {}, _ = ended => {} }
            })
        })
    }

    fn make_pipe(&self) -> Result<(), IoError> {
        let path = self.folder.path().join(CALLS);
        self.folder.remove_all(CALLS)?;
        let text = CString::new(path.as_os_str().as_bytes())
            .map_err(io::Error::other)
            .context("create", &path)?;
        // SAFETY: the path is a C string that outlives the call. rustix lacks this call on macOS.
        if unsafe { libc::mkfifo(text.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error()).context("create", &path);
        }
        // Any user of an image may call.
        self.folder.set_mode(CALLS, 0o666)
    }
}

/// tokio refuses whatever is not a pipe.
fn open_pipe(folder: &Dir, name: &str, access: OFlags) -> io::Result<std::os::fd::OwnedFd> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?)
}

/// A call that the agent has damaged is dropped, which harms only the agent.
async fn take_call(
    folder: Dir,
    messages: SyncSender<Message>,
    listings: Arc<BTreeMap<String, Vec<Value>>>,
) -> Option<()> {
    let text = |name| {
        folder
            .read(name, MAX_INPUT_BYTES)
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let words = text("words")?;
    let [kind, name, arguments @ ..] = &Vec::from_iter(words.split_terminator('\0'))[..] else {
        return None;
    };
    let input = Receiver::from_owned_fd(open_pipe(&folder, "in", OFlags::RDONLY).ok()?).ok()?;
    let mut output = Sender::from_owned_fd(open_pipe(&folder, "out", OFlags::RDWR).ok()?).ok()?;
    if *kind == "server" {
        return super::mcp::serve(name, listings.get(*name)?, (input, output), messages).await;
    }
    // An input that is there but too large to read is logged as cut short.
    let stdin = text("stdin").or(folder.open_file("stdin").ok().map(|_| CUT_SHORT.to_owned()));
    let call = Call::Program { name: (*name).to_owned(), arguments: arguments.join(" "), stdin };
    let answer = ask(&messages, call).await.unwrap_or_else(|| Answer::failure(String::new()));
    for (name, text) in [("stdout", &answer.stdout), ("stderr", &answer.stderr)] {
        folder.write_new(name, text.as_bytes()).ok()?;
    }
    output.write_all(format!("{}\n", answer.exit_code).as_bytes()).await.ok()
}
