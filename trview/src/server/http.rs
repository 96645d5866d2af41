//! HTTP, and who is answered.
//!
//! Other users of the machine can reach the port, so every path begins with a secret token.
//! A web page elsewhere can point its own name at 127.0.0.1, so `Host` must be a local name.

use super::api::{Answer, Api};
use super::query::Query;
use anyhow::Result;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::sync::Arc;

const HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
];

/// Returns only if it fails.
pub fn serve(listener: std::net::TcpListener, token: String, api: Api) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let shared = Arc::new((token, api));
    listener.set_nonblocking(true)?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Descriptors have run out, and the connections that hold them need time to end.
                let pause = || std::thread::sleep(std::time::Duration::from_millis(50));
                tokio::task::spawn_blocking(pause).await?;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let shared = shared.clone();
            let service = service_fn(move |request| {
                let (shared, request) = (shared.clone(), Request::map(request, drop));
                tokio::task::spawn_blocking(move || respond(&request, &shared.0, &shared.1))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    })
}

fn respond(request: &Request<()>, token: &str, api: &Api) -> Response<String> {
    const TEXT: &str = "text/plain; charset=utf-8";
    const JSON: &str = "application/json";
    let (status, kind, body) = match admit(request, token) {
        Err((status, reason)) => (status, TEXT, reason.to_owned()),
        Ok("") => (
            StatusCode::OK,
            "text/html; charset=utf-8",
            crate::page::page(None),
        ),
        Ok(name) => match api.answer(name, Query::parse(request.uri().query().unwrap_or(""))) {
            Ok(Answer::Ready(json)) => (StatusCode::OK, JSON, json),
            Ok(Answer::Working(progress)) => (StatusCode::ACCEPTED, JSON, progress.to_string()),
            Ok(Answer::Unknown) => (StatusCode::NOT_FOUND, TEXT, "there is no such page".into()),
            Err(error) => (StatusCode::BAD_REQUEST, TEXT, format!("{error:#}")),
        },
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]) {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The path after the token, or why the request is refused.
fn admit<'a>(request: &'a Request<()>, token: &str) -> Result<&'a str, (StatusCode, &'static str)> {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|it| it.to_str().ok());
    // Any port will do, since `ssh -L` may use another.
    let name = host.map(|host| match host.split_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    });
    if !matches!(name, Some("127.0.0.1" | "localhost")) {
        return Err((
            StatusCode::FORBIDDEN,
            "trview answers only at 127.0.0.1 and localhost",
        ));
    }
    let parts = request
        .uri()
        .path()
        .get(1..)
        .and_then(|path| path.split_once('/'));
    let Some((_, rest)) = parts.filter(|(given, _)| is_same_secret(given, token)) else {
        return Err((
            StatusCode::FORBIDDEN,
            "open the whole address that trview printed",
        ));
    };
    match *request.method() {
        Method::GET | Method::HEAD => Ok(rest),
        _ => Err((StatusCode::METHOD_NOT_ALLOWED, "trview only answers GET")),
    }
}

/// It takes as long wherever they differ.
fn is_same_secret(given: &str, secret: &str) -> bool {
    let differences = given
        .bytes()
        .zip(secret.bytes())
        .map(|(one, other)| one ^ other);
    given.len() == secret.len()
        && std::hint::black_box(differences.fold(0, |all, it| all | it)) == 0
}
