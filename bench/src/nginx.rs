//! The origin, and the re-encrypting proxy that agent-box is compared with. Each has one worker, and ends with the lab.

use std::fs;
use std::path::Path;

use anyhow::Result;
use lab::mock::API_KEY;
use lab::paths::{CA, CERTIFICATE, CERTIFICATE_KEY};
use lab::{Run, command, net};

pub const ORIGIN: &str = "origin.example.test";
pub const PROXY: &str = "proxy.example.test";
/// The origin serves `/N`, which is N times `x`, for these two lengths.
pub const SMALL: usize = 1024;
pub const LARGE: usize = 64 << 20;

/// The origin also serves the files here.
pub const ROOT: &str = "/tmp/www";

/// Starts both, unless they are running, and gives nginx's version.
pub fn start() -> Result<String> {
    if !Path::new(ROOT).exists() {
        serve_both()?;
    }
    Ok(command("nginx", &["-v"]).run().stderr.trim().replace("nginx version: nginx/", "nginx "))
}

fn serve_both() -> Result<()> {
    let (origin, proxy, sink, small) = (net::ORIGIN, net::PROXY, crate::sink::PORT, "x".repeat(SMALL));
    fs::create_dir_all(ROOT)?;
    fs::write(format!("{ROOT}/{LARGE}"), vec![b'x'; LARGE])?;
    let origin_config = format!(
        r#"access_log off;
        server {{
            listen {origin}:443 ssl http2;
            root {ROOT};
            if ($http_authorization != "Bearer {API_KEY}") {{ return 401; }}
            location = /{SMALL} {{ return 200 "{small}"; }}
        }}"#
    );
    let proxy_config = format!(
        r#"access_log /tmp/nginx-access.log combined buffer=64k;
        upstream origin {{
            server {origin}:443;
            keepalive 128;
            keepalive_requests 100000000;
        }}
        upstream sink {{
            server {origin}:{sink};
            keepalive 128;
        }}
        map $server_port $upstream {{
            443 origin;
            {sink} sink;
        }}
        server {{
            listen {proxy}:443 ssl http2;
            listen {proxy}:{sink} ssl;
            client_max_body_size 0;
            client_body_buffer_size 64k;
            location / {{
                proxy_pass https://$upstream;
                proxy_request_buffering off;
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                proxy_set_header Authorization "Bearer {API_KEY}";
                proxy_ssl_protocols TLSv1.3;
                proxy_ssl_verify on;
                proxy_ssl_trusted_certificate {CA};
                proxy_ssl_server_name on;
                proxy_ssl_name {ORIGIN};
                proxy_buffers 8 64k;
                proxy_max_temp_file_size 0;
            }}
        }}"#
    );
    serve("origin", &origin_config)?;
    serve("proxy", &proxy_config)
}

/// nginx is listening by the time it detaches.
fn serve(name: &str, http: &str) -> Result<()> {
    let config = format!(
        "worker_processes 1;
        pid /tmp/nginx-{name}.pid;
        error_log /tmp/nginx-{name}.log;
        events {{ worker_connections 4096; }}
        http {{
            keepalive_requests 100000000;
            ssl_protocols TLSv1.3;
            ssl_ecdh_curve X25519;
            ssl_session_tickets off;
            ssl_certificate {CERTIFICATE};
            ssl_certificate_key {CERTIFICATE_KEY};
            {http}
        }}"
    );
    let path = format!("/tmp/nginx-{name}.conf");
    fs::write(&path, config)?;
    fs::create_dir_all("/var/lib/nginx")?;
    command("nginx", &["-e", &format!("/tmp/nginx-{name}.log"), "-c", &path]).run().ok();
    Ok(())
}
