//! The one list of a box's secrets. What it names is kept from the workload, and must exist at the start.

use super::{BoxConfig, SecretSource};

impl BoxConfig {
    /// Every source, with its place in `box.toml`.
    pub fn secrets(&self) -> Vec<(String, &SecretSource)> {
        let mut all = Vec::new();
        for (name, credential) in &self.credentials {
            all.push((format!("the secret of [credentials.{name}]"), &credential.secret));
            let client_secret = credential.mint.as_ref().and_then(|mint| mint.client_secret());
            all.extend(client_secret.map(|it| (format!("the client_secret of [credentials.{name}]"), it)));
        }
        for (label, target) in &self.telemetry {
            if let super::Sink::Otlp(super::Collector { secret: Some((secret, _)), .. }) = &target.sink {
                all.push((format!("the secret of [telemetry.{label}]"), secret));
            }
        }
        for secret in self.upstream.proxy.iter().flat_map(|proxy| &proxy.secret) {
            all.push(("the proxy_secret of [upstream]".into(), secret));
        }
        for (name, certificate) in &self.upstream.client_certificates {
            all.push((format!("the key of [upstream.client_certificates.{name}]"), &certificate.key));
        }
        all
    }

    /// The names of `env://`, which no process of the container may have.
    pub fn lifted_variables(&self) -> Vec<String> {
        let name = |(_, source): (_, &SecretSource)| match source {
            SecretSource::Env(name) => Some(name.clone()),
            _ => None,
        };
        self.secrets().into_iter().filter_map(name).collect()
    }
}
