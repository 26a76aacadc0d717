//! The manual's block for nginx, as it stands there, in front of Envoy.

use std::net::IpAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const ROUTES: &str = "
version: 1
defaults: {access: console, audit: {source_ip: true}}
routes:
  - {operation: file.write, method: PUT, path: '/v1alpha1/{name}'}
  - {operation: live, method: GET, path: /live}
";

#[tokio::test]
async fn the_clients_address_its_path_streams_and_websockets_all_come_through() {
    let stack = Stack::builder().routes(ROUTES).env("TOLLBOOK_TRUSTED_HOPS", 1).start().await;
    let live = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let builder = Envoy::builder().authz(stack.gate.address).variables(&stack.variables);
    let envoy = builder.start(stack.backend.address, live.local_addr().unwrap()).await;
    tokio::spawn(async move {
        for _ in 0..2 {
            tokio::spawn(stream_or_echo(live.accept().await.unwrap().0));
        }
    });

    let (port, authority) = (free_port(), Certificates::new());
    let leaf = authority.localhost();
    let block = include_str!("../../../docs/envoy.md").split("```nginx\n").nth(1).unwrap().split("```").next().unwrap();
    let block = block
        .replace("listen 443", &format!("listen {}", port.address()))
        .replace("127.0.0.1:8080", &envoy.address.to_string())
        .replace("/etc/nginx/tls.crt", &leaf.certificate_file)
        .replace("/etc/nginx/tls.key", &leaf.key_file);
    let _nginx = Nginx::start(&block, &port).await;
    let ca = reqwest::Certificate::from_pem(authority.ca_pem.as_bytes()).unwrap();
    let client = http_client().tls_certs_only([ca]).local_address(IpAddr::from([127, 0, 0, 7])).build().unwrap();
    let url = |path: &str| format!("https://{}{path}", port.address());

    let upload = client.put(url("/v1alpha1/a%20%41")).body(vec![b'a'; 1 << 10]).bearer_auth(STATIC_TOKEN);
    let reply = upload.header("x-forwarded-for", "203.0.113.9").header("x-forwarded-proto", "ftp").reply().await;
    let seen = stack.backend.last_request();
    assert_eq!((seen.path.as_str(), seen.header("x-forwarded-proto")), ("/v1alpha1/a%20%41", Some("https")));
    assert_eq!(seen.header("host").unwrap(), port.address().to_string());
    let shown = stack.admin(&["audit", "show", &reply.event_id().to_string()]).await;
    assert!(shown.contains("127.0.0.7"), "{shown}");

    let mut stream = client.get(url("/live")).bearer_auth(STATIC_TOKEN).send().await.unwrap();
    assert_eq!(stream.chunk().await.unwrap().unwrap(), "data: 1\n\n");

    let handshake = || client.get(url("/live")).header("connection", "upgrade").header("upgrade", "websocket");
    handshake().reply().await.assert_refused(401, "authentication_required");
    let mut socket = handshake().bearer_auth(STATIC_TOKEN).send().await.unwrap().upgrade().await.unwrap();
    socket.write_u8(42).await.unwrap();
    assert_eq!(socket.read_u8().await.unwrap(), 42);
}

/// Takes an upgrade, or else begins a stream that it never ends. Then it echoes.
async fn stream_or_echo(stream: TcpStream) -> std::io::Result<u64> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    let answer = match head.contains("upgrade: websocket") {
        true => "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
        false => "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n",
    };
    stream.write_all(answer.as_bytes()).await?;
    let (mut from, mut to) = tokio::io::split(stream);
    tokio::io::copy(&mut from, &mut to).await
}
