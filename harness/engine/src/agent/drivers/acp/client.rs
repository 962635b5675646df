//! The client's side of the protocol, as a reader of the agent's output.
//!
//! Only the agent's messages move the conversation on. So the protocol crate's future needs no runtime: it is
//! polled after each line, which also keeps events in order with what the agent prints on standard error.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context as TaskContext, Poll, Wake, Waker};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AuthMethod, AuthenticateRequest, Implementation, InitializeRequest, McpServer,
    NewSessionRequest, NewSessionResponse, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionConfigOptionCategory, SessionConfigValueId, SessionId,
    SessionNotification, SetSessionConfigOptionRequest,
};
use agent_client_protocol::{
    Agent, Channel, Client, Error, ErrorCode, RawJsonRpcMessage, TransportFrame, UntypedMessage,
};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use serde::Deserialize;
use serde_json::{Value, json};
use testbay_base::fs::{Context, IoError};
use testbay_base::process::{Ending, Stopwatch};
use testbay_base::sync::locked;
use testbay_base::text::printable;
use testbay_runs::journal::{Cause, Event};

use super::tool_call::Source;
use super::updates::{Updates, describe};
use crate::agent::stream::{EventStream, StreamReader, classify_failure, service_failure};
use crate::stand_in::McpConfig;

/// An agent that sends this many requests without reading a reply gets no more replies.
const MAX_UNREAD_MESSAGES: usize = 1024;

/// The standard input to give the agent, and the stream to feed its output to.
pub(in crate::agent) fn connect(
    prompt: String,
    workspace: &Path,
    model: Option<&str>,
    servers: Option<&McpConfig>,
) -> Result<(File, EventStream), IoError> {
    let (stdin, mut pipe) = std::io::pipe().context("open a pipe for", workspace)?;
    let (to_agent, lines) = mpsc::sync_channel::<String>(MAX_UNREAD_MESSAGES);
    // A write waits for the agent to read, and its time limit must be watched meanwhile. The thread ends
    // with the reader, or when the agent's end of the pipe is closed.
    let write_lines = move || lines.iter().try_for_each(|line| pipe.write_all(line.as_bytes()));
    std::thread::Builder::new().spawn(write_lines).context("start a thread for", workspace)?;

    let (channel, transport) = Channel::duplex();
    let updates = SharedUpdates::default();
    let (replies, follow_ups) = futures::channel::mpsc::unbounded();
    let is_waiting = Arc::new(AtomicBool::new(false));
    let session = Session {
        prompt,
        follow_ups,
        is_waiting: Arc::clone(&is_waiting),
        workspace: workspace.to_owned(),
        model: model.map(str::to_owned),
        servers: servers.iter().flat_map(|config| &config.servers).filter_map(mcp_server).collect(),
    };
    let connection = Some(Box::pin(run(transport, session, updates.clone())) as _);
    let mut reader = AcpReader {
        connection,
        channel,
        to_agent,
        replies,
        is_waiting,
        updates,
        silence: Stopwatch::start(),
    };
    reader.advance();
    Ok((OwnedFd::from(stdin).into(), EventStream::new(reader)))
}

type SharedUpdates = Arc<Mutex<Updates>>;

struct AcpReader {
    /// `None` once the conversation is over.
    connection: Option<Pin<Box<dyn Future<Output = ()>>>>,
    channel: Channel,
    to_agent: mpsc::SyncSender<String>,
    /// Takes the user's next message, once the session `is_waiting` for one.
    replies: UnboundedSender<String>,
    is_waiting: Arc<AtomicBool>,
    updates: SharedUpdates,
    /// The time since the agent's last event.
    silence: Stopwatch,
}

struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl AcpReader {
    /// Runs the connection until it waits for the agent, and sends what it wrote.
    fn advance(&mut self) {
        let is_woken = Arc::new(WakeFlag(AtomicBool::new(true)));
        let waker = Waker::from(Arc::clone(&is_woken));
        while let Some(connection) = &mut self.connection
            && is_woken.0.swap(false, Ordering::Relaxed)
        {
            if connection.as_mut().poll(&mut TaskContext::from_waker(&waker)) == Poll::Ready(()) {
                self.connection = None;
            }
        }
        while let Ok(frame) = self.channel.rx.try_recv() {
            if let TransportFrame::Single(message) = frame {
                // This fails only if the agent has gone or does not read, and either shows in how it ends.
                let _ = self.to_agent.try_send(format!("{}\n", json!(message)));
            }
        }
    }
}

impl StreamReader for AcpReader {
    fn read(&mut self, line: &Value) -> Vec<Event> {
        if let Ok(message) = RawJsonRpcMessage::deserialize(line)
            && self.channel.tx.unbounded_send(TransportFrame::Single(message)).is_ok()
        {
            self.advance();
        }
        let events = locked(&self.updates).take_events();
        if !events.is_empty() && !self.is_done() {
            self.silence = Stopwatch::start();
        }
        events
    }

    fn answer_with(&mut self, reply: &mut dyn FnMut() -> Option<String>) -> Vec<Event> {
        if self.is_waiting.swap(false, Ordering::Relaxed) {
            if reply().is_none_or(|text| self.replies.unbounded_send(text).is_err()) {
                self.replies.close_channel();
            }
            self.advance();
        }
        locked(&self.updates).take_events()
    }

    fn finish(&mut self, ending: Ending) -> Vec<Event> {
        let mut updates = locked(&self.updates);
        updates.finish(ending, self.silence.elapsed());
        if ending == Ending::Exited(0) && !self.is_done() && !updates.has_heard_model() {
            let message = "the agent exited without answering; check that its command starts it as an agent of the Agent Client Protocol";
            updates.push(service_failure(Cause::AgentStart, message.to_owned()));
        }
        updates.take_events()
    }

    fn is_done(&self) -> bool {
        self.connection.is_none()
    }

    fn retries_on_stderr(&self) -> bool {
        true
    }
}

struct Session {
    prompt: String,
    follow_ups: UnboundedReceiver<String>,
    is_waiting: Arc<AtomicBool>,
    workspace: PathBuf,
    model: Option<String>,
    servers: Vec<McpServer>,
}

fn mcp_server((name, settings): (&String, &Value)) -> Option<McpServer> {
    let variables = settings["env"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| json!({ "name": name, "value": value }));
    let server = json!({ "name": name, "command": settings["command"], "args": settings["args"], "env": Vec::from_iter(variables) });
    McpServer::deserialize(server).ok()
}

/// The client declares no capabilities, so the agent reads files and runs commands itself, inside its sandbox.
async fn run(transport: Channel, mut session: Session, updates: SharedUpdates) {
    let (on_update, on_permission) = (updates.clone(), updates.clone());
    let ended = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                locked(&on_update).add(notification.update);
                Ok(())
            },
            agent_client_protocol::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let outcome = permit(&request);
                locked(&on_permission).add_call(request.tool_call, Source::PermissionRequest);
                responder.respond(RequestPermissionResponse::new(outcome))
            },
            agent_client_protocol::on_receive_request!(),
        )
        .connect_with(transport, async |agent: ConnectionTo<Agent>| {
            match session.open(&agent, &updates).await {
                Ok(id) => session.converse(&agent, id, &updates).await,
                Err(failure) => locked(&updates).push(failure),
            }
            Ok(())
        })
        .await;
    if let Err(error) = ended {
        locked(&updates).push(start_failure("keep to the Agent Client Protocol", &error));
    }
}

/// Everything is allowed, as the sandbox confines the agent.
fn permit(request: &RequestPermissionRequest) -> RequestPermissionOutcome {
    let of_kind = |kind| request.options.iter().find(|option| option.kind == kind);
    match of_kind(PermissionOptionKind::AllowOnce).or(of_kind(PermissionOptionKind::AllowAlways)) {
        Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
            option.option_id.clone(),
        )),
        None => RequestPermissionOutcome::Cancelled,
    }
}

fn start_failure(action: &str, error: &Error) -> Event {
    let said = describe(error);
    let cause = match classify_failure(&said) {
        Some(Cause::Api) | None => Cause::AgentStart,
        Some(cause) => cause,
    };
    service_failure(cause, format!("the agent could not {action}: {said}"))
}

impl Session {
    async fn open(
        &self,
        agent: &ConnectionTo<Agent>,
        updates: &SharedUpdates,
    ) -> Result<SessionId, Event> {
        let request = InitializeRequest::new(ProtocolVersion::V1)
            .client_info(Implementation::new("testbay", env!("CARGO_PKG_VERSION")));
        let introduction = agent
            .send_request(request)
            .block_task()
            .await
            .map_err(|error| start_failure("start", &error))?;
        let session = self
            .new_session(agent, &introduction.auth_methods)
            .await
            .map_err(|error| start_failure("open a session", &error))?;
        if let Some(model) = &self.model {
            choose_model(agent, &session, model).await.map_err(|error| {
                start_failure(&format!("use the model `{}`", printable(model)), &error)
            })?;
        }
        locked(updates).introduce(introduction.agent_info, self.model.clone());
        Ok(session.session_id)
    }

    /// An agent that asks for a login is told to use its key. Any other method would need a person.
    async fn new_session(
        &self,
        agent: &ConnectionTo<Agent>,
        methods: &[AuthMethod],
    ) -> Result<NewSessionResponse, Error> {
        let request = NewSessionRequest::new(&self.workspace).mcp_servers(self.servers.clone());
        let by_key = methods.iter().find(|method| {
            matches!(method, AuthMethod::Agent(_)) && method.id().0.to_lowercase().contains("key")
        });
        match (agent.send_request(request.clone()).block_task().await, by_key) {
            (Err(error), Some(method)) if error.code == ErrorCode::AUTH_REQUIRED => {
                agent
                    .send_request(AuthenticateRequest::new(method.id().clone()))
                    .block_task()
                    .await?;
                agent.send_request(request).block_task().await
            }
            (response, _) => response,
        }
    }

    async fn converse(
        &mut self,
        agent: &ConnectionTo<Agent>,
        id: SessionId,
        updates: &SharedUpdates,
    ) {
        let mut prompt = self.prompt.clone();
        loop {
            let response = agent
                .send_request(PromptRequest::new(id.clone(), vec![prompt.into()]))
                .block_task()
                .await;
            if !locked(updates).end_turn(response.map(|response| response.stop_reason)) {
                return;
            }
            self.is_waiting.store(true, Ordering::Relaxed);
            let Some(text) = self.follow_ups.next().await else { return };
            locked(updates).push(Event::FollowUp { text: text.clone() });
            prompt = text;
        }
    }
}

async fn choose_model(
    agent: &ConnectionTo<Agent>,
    session: &NewSessionResponse,
    model: &str,
) -> Result<(), Error> {
    let mut options = session.config_options.iter().flatten();
    match options.find(|option| option.category == Some(SessionConfigOptionCategory::Model)) {
        Some(option) => {
            let request = SetSessionConfigOptionRequest::new(
                session.session_id.clone(),
                option.id.clone(),
                SessionConfigValueId::new(model),
            );
            agent.send_request(request).block_task().await.map(drop)
        }
        // The method that came before configuration options, which Gemini CLI still has in their place.
        None => {
            let parameters = json!({ "sessionId": session.session_id, "modelId": model });
            agent
                .send_request(UntypedMessage::new("session/set_model", parameters)?)
                .block_task()
                .await
                .map(drop)
        }
    }
}
