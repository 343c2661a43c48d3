//! `GET /metrics` on `metrics-port`: the figures of `INFO`, in Prometheus's text format.
//!
//! Each listener has a plain thread, which answers one scrape at a time.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use kermes::client::Client;
use kermes::commands::info_text;
use kermes::engine::Engine;
use kermes::keyspace::Plan;
use kermes::session::Worker;

use crate::acceptor::is_protected;

/// For a whole request, and for each write of the answer.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_REQUEST: usize = 8 << 10;

/// The prefix of a family of `INFO` fields, the name that its metrics get, and their label.
const FAMILIES: [(&str, &str, &str); 3] =
    [("cmdstat_", "command", "command"), ("errorstat_", "error", "code"), ("db", "db", "db")];

pub fn serve(engine: &Arc<Engine>, listener: TcpListener) -> io::Result<()> {
    listener.set_nonblocking(false)?;
    tracing::info!("Serving metrics at http://{}/metrics", listener.local_addr()?);
    let engine = Arc::clone(engine);
    let work = move || {
        for socket in listener.incoming() {
            // Accepting fails at once for as long as there is no free descriptor.
            let socket = socket.inspect_err(|_| thread::sleep(Duration::from_millis(100)));
            if let Err(error) = socket.and_then(|socket| answer(&engine, socket)) {
                tracing::debug!("A scrape failed: {error}");
            }
        }
    };
    thread::Builder::new().name("kermes-metrics".into()).spawn(work).map(drop)
}

fn answer(engine: &Arc<Engine>, mut socket: TcpStream) -> io::Result<()> {
    let request = read_request(&mut socket)?;
    let (status, body) = if is_protected(engine, socket.peer_addr()?.ip()) {
        ("403 Forbidden", "Kermes is running in protected mode.\n".into())
    } else if !request.starts_with(b"GET /metrics ") && !request.starts_with(b"GET /metrics?") {
        ("404 Not Found", "Ask for GET /metrics.\n".into())
    } else {
        let mut worker = Worker::new(engine);
        worker.patience = PATIENCE;
        match worker.transact(&mut Client::internal(engine), Plan::GATE, |cx| {
            info_text(cx, &[b"default", b"commandstats"])
        }) {
            Some(info) => ("200 OK", render(&String::from_utf8_lossy(&info))),
            None => ("503 Service Unavailable", "A script is busy.\n".into()),
        }
    };
    let headers = format!(
        "Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())
}

fn read_request(socket: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (deadline, mut buffer, mut length) = (Instant::now() + PATIENCE, vec![0; LONGEST_REQUEST], 0);
    while !buffer[..length].ends_with(b"\r\n\r\n") {
        // A limit of zero is refused, which ends a request that is late.
        socket.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match socket.read(&mut buffer[length..])? {
            0 => return Err(ErrorKind::InvalidData.into()),
            count => length += count,
        }
    }
    buffer.truncate(length);
    Ok(buffer)
}

/// Every number becomes a sample, and `ok` and `err` become 1 and 0. Prometheus wants a metric's samples together.
fn render(info: &str) -> String {
    let mut metrics = BTreeMap::<String, String>::new();
    let mut add = |name: String, labels: &str, value: &str| {
        let value = match value {
            "ok" => "1",
            "err" => "0",
            other => other,
        };
        if value.parse::<f64>().is_ok() && !name.ends_with("id") {
            _ = writeln!(metrics.entry(name.clone()).or_default(), "kermes_{name}{labels} {value}");
        }
    };
    for (field, value) in info.lines().filter_map(|line| line.split_once(':')) {
        let family = FAMILIES
            .iter()
            .find_map(|&(prefix, name, label)| Some((name, label, field.strip_prefix(prefix)?)));
        let Some((family, label, member)) = family else {
            add(field.replace('-', "_"), "", value);
            continue;
        };
        let member = member.replace('\\', "\\\\").replace('"', "\\\"");
        for (part, value) in value.split(',').filter_map(|pair| pair.split_once('=')) {
            add(format!("{family}_{part}"), &format!("{{{label}=\"{member}\"}}"), value);
        }
    }
    metrics.into_values().collect()
}
