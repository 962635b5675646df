//! Finding out, without a key or a model, whether an installed agent can start in the sandbox.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::Ordering;
use std::time::Duration;

use testbay_base::error::Error;
use testbay_base::fs::{Context, Dir};
use testbay_base::progress::Monitor;
use testbay_sandbox::Host;
use testbay_tasks::manifest::Project;
use testbay_tasks::workspace::PinnedFiles;

use super::{Ablation, Options, Plan, single_prompt};

/// Every preset can use one of these services.
const SERVICES: [(&str, &str); 4] = [
    ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL"),
];

/// Runs a trial of a preset up to its first request to a mock service. Says what went wrong before that, if anything.
pub fn start_problem(preset: &str, host: &Host) -> Result<Option<String>, Error> {
    let (folder, monitor) = (testbay_base::scratch::private_folder("doctor")?, Monitor::default());
    let manifest = folder.path().join("testbay.toml");
    let agent =
        format!("[[agent]]\nid = 'agent'\npreset = '{preset}'\nmodel = 'mock'\ntimeout = '1m'\n");
    std::fs::write(&manifest, agent).context("write", &manifest)?;
    let project = Project::load(&manifest)?.unlocked();
    let listen = || {
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|server| Ok((server.local_addr()?, server)))
    };
    let (address, server) = listen().context("start a server for", folder.path())?;

    // Only the variables that locate the program are kept, so that none can lead it to a real service.
    let mut host = host.clone();
    host.variables.retain(|name, _| {
        ["PATH", "HOME", "_ROOT", "_PREFIX"].iter().any(|end| name.to_string_lossy().ends_with(end))
    });
    for (key, url) in SERVICES {
        host.variables.extend([
            (key.into(), "a-key-for-the-mock".into()),
            (url.into(), format!("http://{address}").into()),
        ]);
    }
    let mut options = Options {
        retries: 0,
        repetitions: Some(1),
        ablation: Some(Ablation::None),
        ..Options::default()
    };
    options.attempts.host = Some(host.clone());
    let root = Dir::open(folder.path())?.into();
    let nothing = PinnedFiles::hash(&root, Default::default(), "workspace".to_owned(), &monitor)?;
    let tasks = single_prompt("start", "Hello.".to_owned(), nothing);

    let has_ended = monitor.cancel_flag();
    let serving = std::thread::spawn(move || {
        let mut clients =
            server.incoming().flatten().take_while(|_| !has_ended.load(Ordering::Relaxed));
        let has_asked = clients.any(|client| asks_for_a_reply(&client));
        has_ended.store(true, Ordering::Relaxed);
        has_asked
    });
    let plan = Plan::new(&project, &tasks, &options, &host, &monitor);
    let finished =
        plan.and_then(|plan| super::run(plan, &options, &|_| {}, &|_| Ok(false), &monitor));
    monitor.cancel_flag().store(true, Ordering::Relaxed);
    // This wakes the server.
    let _ = TcpStream::connect(address);
    Ok(match finished {
        _ if serving.join().unwrap_or(false) => None,
        Err(error) => Some(error.to_string()),
        Ok(finished) => Some(finished.trials.iter().map(describe).collect()),
    })
}

fn describe(trial: &super::Trial) -> String {
    let errors =
        testbay_base::fs::read_limited(&trial.attempt_root.join("logs/agent.stderr"), 1 << 20)
            .unwrap_or_default();
    let reason = trial.reason.as_deref().unwrap_or("it ended without asking its model");
    format!("{reason}: {:.400}", String::from_utf8_lossy(&errors).trim())
        .trim_end_matches([':', ' '])
        .to_owned()
}

/// Whether the request is a POST. Any other gets status 426, which tells Codex not to try WebSockets.
fn asks_for_a_reply(mut client: &TcpStream) -> bool {
    let mut head = [0; 1 << 14];
    let _ =
        client.set_read_timeout(Some(Duration::from_secs(1))).and_then(|()| client.read(&mut head));
    let is_asking = head.starts_with(b"POST");
    if !is_asking {
        let _ =
            client.write_all(b"HTTP/1.1 426 No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    }
    is_asking
}
